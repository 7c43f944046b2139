-- For wrk: asks for random files, counts the answers over time, and ends with a line of JSON.
local ffi = require("ffi")
ffi.cdef("typedef struct { long seconds, nanoseconds; } moment; int clock_gettime(int, moment *);")
local MONOTONIC, moment = 1, ffi.new("moment")

local function now()
  ffi.C.clock_gettime(MONOTONIC, moment)
  return tonumber(moment.seconds) + tonumber(moment.nanoseconds) / 1e9
end

local threads, began = {}, now()

function setup(thread)
  table.insert(threads, thread)
  thread:set("number", #threads)
  thread:set("origin", began)
end

local files, before, after, opening

function init(arguments)
  files, step, opening = tonumber(arguments[1]), tonumber(arguments[2]), tonumber(arguments[3])
  tick = tonumber(arguments[4])
  before, after = wrk.format("GET", "/NAME"):match("^(.-)NAME(.*)$")
  counts, ticks = {}, {}
  math.randomseed(number)
end

-- A connection asks again as soon as it has its answer. So all requests but its first count one,
-- and wrk needn't hand the answers themselves to this script, which is slow.
function request()
  if opening > 0 then
    opening = opening - 1
  else
    local seconds = now() - origin
    local place = math.floor(seconds / step) + 1
    counts[place] = (counts[place] or 0) + 1
    if tick > 0 then ticks[math.floor(seconds / tick)] = true end
  end
  return string.format("%s%07d%s", before, math.random(0, files - 1), after)
end

function done(summary, latency)
  local totals, seconds = {}, threads[1]:get("step")
  for place = 1, math.floor(summary.duration / 1e6 / seconds) do totals[place] = 0 end
  for _, thread in ipairs(threads) do
    for place, count in pairs(thread:get("counts")) do
      if totals[place] then totals[place] = totals[place] + count end
    end
  end
  -- The ticks in which any thread had an answer.
  local seen, marks = {}, {}
  for _, thread in ipairs(threads) do
    for place in pairs(thread:get("ticks")) do
      if not seen[place] then table.insert(marks, place) end
      seen[place] = true
    end
  end
  -- In hundredths of a percent, and closer together in the tail.
  local ranks = {}
  for _, range in ipairs({ { 200, 9000, 200 }, { 9050, 9800, 50 }, { 9810, 9990, 10 }, { 9991, 9999, 1 } }) do
    for rank = range[1], range[2], range[3] do
      table.insert(ranks, string.format("[%d, %d]", rank, latency:percentile(rank / 100)))
    end
  end
  print(string.format(
    '{"mean": %f, "longest": %d, "ranks": [%s], "step": %f, "counts": [%s], "tick": %f, "ticks": [%s]}',
    latency.mean, latency.max, table.concat(ranks, ", "), seconds, table.concat(totals, ", "),
    threads[1]:get("tick"), table.concat(marks, ",")))
end
