"""Other systems' protocols: FIND3, MQTT, Home Assistant and Prefect."""
