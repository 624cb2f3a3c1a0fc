// Points on the map that can be dragged, or moved with the arrow keys.

const STEP_PX = 5;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };

export const pointAt = ({ lng, lat }) => ({ x: Number(lng.toFixed(2)), y: Number(lat.toFixed(2)) });

/**
 * Puts a handle on the map, and gives the function that removes it. `moved` is given each new point, `dropped`
 * the last of a drag, and `chosen` runs when it is taken hold of. The arrow keys move one that has `moved`.
 */
export function addHandle(map, { x, y }, { name, kind = "", moved, dropped, chosen = () => {} }) {
  const icon = L.divIcon({ className: `handle ${kind}`, iconSize: [28, 28] });
  const marker = L.marker([y, x], { icon, draggable: true, autoPan: true, title: name, keyboard: Boolean(moved) }).addTo(map.leaflet);
  marker.on("dragstart", chosen);
  marker.on("move", ({ latlng }) => moved?.(pointAt(latlng)));
  marker.on("dragend", () => dropped?.(pointAt(marker.getLatLng())));
  const node = marker.getElement();
  node.ariaLabel = name;
  node.addEventListener("focus", chosen);
  node.addEventListener("keydown", (event) => {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    event.stopPropagation(); // or the map would move too
    const [across, up] = ARROWS[event.key].map((sign) => (sign * STEP_PX * (event.shiftKey ? 5 : 1)) / map.scale);
    const { lng, lat } = marker.getLatLng();
    marker.setLatLng([lat + up, lng + across]);
  });
  return () => marker.remove();
}
