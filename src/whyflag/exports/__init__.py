"""Rules for other engines: one emitter a target."""
