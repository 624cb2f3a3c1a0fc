"""Who may call the API: tokens, browsers' sessions and links, and enrolled collectors."""
