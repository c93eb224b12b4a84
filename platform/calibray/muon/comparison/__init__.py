"""How two samples of events differ: `calibray data compare`."""
