--- Runs a training script and prints the time of each op in a step, leaving out the first step:
---    dptlua bench/profile.lua examples/resnet34.lua --synthetic --steps 4 --quiet
local batches = require "dptlua.run.batches"
local dpt = require "dptlua"

-- Not the run's own, whose table --quiet would hide with the rest.
local timeline <close> = require("dptlua.timeline").new { profile = { 2, math.maxinteger } }

local iterate, steps = batches.iterate, 0
function batches.iterate(run)
   local next_batch, _, _, closing = iterate(run)
   local function advance()
      timeline:step(steps + 1)
      local x, y = next_batch()
      if x then
         steps = steps + 1
      else
         local _ <close> = timeline:span "end of the epoch"
      end
      return x, y
   end
   return advance, nil, nil, closing
end

local script = assert(arg[1], "usage: dptlua bench/profile.lua SCRIPT [ARGS]")
arg[0] = table.remove(arg, 1) -- luacheck: ignore 122 (the script reads its flags from `arg`)
assert(loadfile(script))(table.unpack(arg))
assert(steps > 1, "the script must make at least two steps through run:batches()")
local text = assert(timeline:finish(), "leave out --trace and --profile")
if dpt.dist.rank() == 0 then
   print(text)
end
