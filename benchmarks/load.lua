-- For wrk: posts each line of a file in turn, with TICK replaced by a rising number. Prints one JSON line.
-- Arguments: the file, then any paths to take turns with. PAUSE_MS is the mean pause between a connection's requests.
local bodies, paths, sent, pause_ms = {}, {}, 0, tonumber(os.getenv("PAUSE_MS"))

function init(args)
  wrk.method = "POST"
  for line in io.lines(args[1]) do
    local before, after = line:match("^(.*)TICK(.*)$")
    bodies[#bodies + 1] = before and { before, after } or wrk.format(nil, nil, nil, line)
  end
  for index = 2, #args do paths[index - 1] = args[index] end
end

function request()
  sent = sent + 1
  local body = bodies[sent % #bodies + 1]
  if type(body) == "string" then return body end
  return wrk.format(nil, paths[sent % math.max(#paths, 1) + 1], nil, body[1] .. string.format("%.3f", tonumber(os.getenv("START_S")) + sent * 5 / #bodies) .. body[2])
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
