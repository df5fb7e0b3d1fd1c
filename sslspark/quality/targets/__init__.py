"""How far to trust tags and numbers: their measures, audits and gate."""
