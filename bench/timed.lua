--- Runs a training script and prints, as JSON, the time of its steps after a warm-up:
---    dptlua bench/timed.lua 10 examples/resnet34.lua --synthetic --steps 110 --quiet
--- A GPU runs behind the script, so the clock is read only when the device has caught up.
local batches = require "dptlua.run.batches"
local core = require "dptlua.core"
local json = require "dkjson"

local USAGE = "usage: dptlua bench/timed.lua WARM_UP_STEPS SCRIPT [ARGS]"
local warm_up = assert(math.tointeger(table.remove(arg, 1)), USAGE)
local timed

local function clock_when_idle()
   core.synchronize()
   return core.clock()
end

--- Wraps a loop over batches, to time it from the end of the warm-up to that of its last step.
local function timing(next_batch, ...)
   local finished, start, device = -1, 0, nil
   local function advance()
      finished = finished + 1
      if finished == warm_up then
         start = clock_when_idle()
      end
      local x, y = next_batch()
      if x then
         device = x:device()
      elseif finished > warm_up then
         local seconds = clock_when_idle() - start
         timed = { steps = finished - warm_up, seconds = seconds, device = device }
      end
      return x, y
   end
   return advance, ...
end

local iterate = batches.iterate
function batches.iterate(run)
   return timing(iterate(run))
end

local script = assert(arg[1], USAGE)
arg[0] = table.remove(arg, 1) -- luacheck: ignore 122 (the script reads its flags from `arg`)
assert(loadfile(script))(table.unpack(arg))
print(json.encode((assert(timed, "the script must make more steps than the warm-up"))))
