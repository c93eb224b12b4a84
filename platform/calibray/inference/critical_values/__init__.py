"""Critical values: how they are estimated from T′, and how well."""
