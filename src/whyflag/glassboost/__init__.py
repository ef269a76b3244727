"""GlassBoost: from labelled rows to a few IF-THEN rules."""
