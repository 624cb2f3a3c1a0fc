"""Where readings come from: Bluetooth, WiFi, or a recording."""
