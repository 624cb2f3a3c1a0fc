"""Recording what is heard at known places."""
