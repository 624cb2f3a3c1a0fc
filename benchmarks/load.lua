-- For wrk: posts each body of a file in turn, and prints one JSON line. In the file, a line with its length leads each body.
-- Arguments: the file, then any paths to take turns with. PAUSE_MS is the mean pause between a connection's requests.
-- In a body, TICK becomes a rising time. Each ERA becomes four digits, which change every ERA_EVERY requests.
-- wrk shares the cores with the server, so each request is made once, and only those digits are written anew.
local ffi = require("ffi")
local requests, sent, pause_ms = {}, 0, tonumber(os.getenv("PAUSE_MS"))
local start_s, first_era, era_every = tonumber(os.getenv("START_S")), tonumber(os.getenv("FIRST_ERA")), tonumber(os.getenv("ERA_EVERY"))
local BLANKS = { TICK = "@@@@@@@@@@@@@@", ERA = "@@@@" }

function init(args)
  wrk.method = "POST"
  local file = io.open(args[1], "rb")
  for length in file:lines() do
    local body, offsets = file:read(tonumber(length)), {}
    local mark = body:sub(1, 1) == "{" and (body:match("TICK") or body:match("ERA"))
    local path = args[#requests % math.max(#args - 1, 1) + 2]
    local text = wrk.format(nil, path, nil, mark and body:gsub(mark, BLANKS[mark]) or body)
    if mark then
      for at in text:gmatch("()" .. BLANKS[mark]) do offsets[#offsets + 1] = at - 1 end
    end
    requests[#requests + 1] = { text = text, mark = mark, offsets = offsets }
  end
end

function request()
  local next = requests[sent % #requests + 1]
  local era = 1000 + (first_era + math.floor(sent / era_every)) % 9000
  sent = sent + 1
  local digits = next.mark == "TICK" and string.format("%14.3f", start_s + sent * 5 / #requests) or tostring(era)
  local bytes = ffi.cast("char *", next.text)
  for _, offset in ipairs(next.offsets) do ffi.copy(bytes + offset, digits, #digits) end
  return next.text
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
