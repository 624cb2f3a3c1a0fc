"""How readings reach the server: enrolment, the clock, the spool and the uplink."""
