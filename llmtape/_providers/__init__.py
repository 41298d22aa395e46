"""The providers' APIs: telling them apart, reading their messages and writing them."""
