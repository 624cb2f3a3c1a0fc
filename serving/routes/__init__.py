"""The API's routes. A module of routes ends in its own `ROUTES`, and has a line here."""

from radiofix.serving.routes import (
    anchors,
    collectors,
    devices,
    events,
    models,
    positions,
    reports,
    sign_in,
    sites,
    surveys,
    zones,
)

ROUTES = [
    *positions.ROUTES,
    *devices.ROUTES,
    *events.ROUTES,
    *reports.ROUTES,
    *collectors.ROUTES,
    *sign_in.ROUTES,
    *sites.ROUTES,
    *zones.ROUTES,
    *anchors.ROUTES,
    *surveys.ROUTES,
    *models.ROUTES,
]
