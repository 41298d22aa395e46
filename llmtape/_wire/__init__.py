"""The providers' wire formats: telling them apart, reading them and writing them."""
