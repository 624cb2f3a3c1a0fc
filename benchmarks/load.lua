-- For wrk: posts each body of a file in turn, and prints one JSON line. In the file, a line with its length leads each body.
-- Arguments: the file, then any paths to take turns with. PAUSE_MS is the mean pause between a connection's requests.
-- In a body, TICK becomes a rising time. Each ERA becomes four digits, which change every ERA_EVERY requests.
local bodies, paths, sent, pause_ms = {}, {}, 0, tonumber(os.getenv("PAUSE_MS"))
local start_s, first_era, era_every = tonumber(os.getenv("START_S")), tonumber(os.getenv("FIRST_ERA")), tonumber(os.getenv("ERA_EVERY"))

local function split(text, mark)
  local parts = {}
  for part in (text .. mark):gmatch("(.-)" .. mark) do parts[#parts + 1] = part end
  return parts
end

function init(args)
  wrk.method = "POST"
  local file = io.open(args[1], "rb")
  for length in file:lines() do
    local body = file:read(tonumber(length))
    local mark = body:sub(1, 1) == "{" and (body:match("TICK") or body:match("ERA"))
    bodies[#bodies + 1] = mark and { mark = mark, parts = split(body, mark) } or wrk.format(nil, nil, nil, body)
  end
  for index = 2, #args do paths[index - 1] = args[index] end
end

function request()
  local body = bodies[sent % #bodies + 1]
  local era = 1000 + (first_era + math.floor(sent / era_every)) % 9000
  sent = sent + 1
  if type(body) == "string" then return body end
  local filling = body.mark == "TICK" and string.format("%.3f", start_s + sent * 5 / #bodies) or tostring(era)
  return wrk.format(nil, paths[sent % math.max(#paths, 1) + 1], nil, table.concat(body.parts, filling))
end

if pause_ms > 0 then
  function delay() return math.floor(2 * pause_ms * math.random() + 0.5) end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format('{"per_s": %f, "p50_ms": %f, "p99_ms": %f, "failed": %d}', summary.requests / summary.duration * 1e6,
    latency:percentile(50) / 1000, latency:percentile(99) / 1000,
    errors.status + errors.connect + errors.read + errors.write + errors.timeout))
end
