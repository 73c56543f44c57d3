"""Where readings come from. Vendor ids, units and errors stop here."""
