"""GenICam cameras, through harvesters and a vendor's GenTL producer."""
