"""What a site tells others: the outbox, the alarms already alerted, and its link to a broker."""
