local checks = require "support.checks"
local core = require "dptlua.core"
local dpt = require "dptlua"
local process = require "support.process"

local MEGABYTE = 1 << 20

--- Runs a script that prints the pool's size at two moments, in a process with a fresh pool.
local function pool_sizes(source)
   local prelude = [[
      local dpt, core = require "dptlua", require "dptlua.core"
      local nn = dpt.nn
      local function note() print(core.memory().held) end
   ]]
   local early, late =
      process.succeeded(process.script(prelude .. source)).stdout:match "(%d+)%s+(%d+)"
   return tonumber(early), tonumber(late)
end

describe("the pool", function()
   it("stays flat under a script that never frees a tensor", function()
      local early, late = pool_sizes [[
         local kept = {}
         for step = 1, 300 do
            kept[step % 4] = (dpt.ones { 1 << 18 } + step) * 2 -- old enough to outlive minor passes
            if step == 20 or step == 300 then note() end
         end
      ]]
      assert.equal(early, late)
      assert.is_true(late < 16 * MEGABYTE)
   end)

   it("stays flat from the fifth step of a run through its validation", function()
      local early, late = pool_sizes [[
         local _, data = dpt.data.open {}
         data = data:map { dpt.transforms.scale(1 / 255) }
         local model = nn.Sequential {
            nn.Conv2d { 8, stride = 2 }, nn.BatchNorm(), nn.ReLU(), nn.MaxPool { 2 },
            nn.Residual { nn.Conv2d { 8, padding = "same" }, nn.BatchNorm() }, nn.ReLU(),
            nn.Flatten(), nn.Dense { 10 },
         }
         local optimizer = dpt.optim.Adam()
         local run = dpt.run {
            model = model, optimizer = optimizer, train = data, batch = 384, quiet = true }
         for _ in run:epochs() do
            for x, y in run:batches() do
               local loss = dpt.losses.cross_entropy(model(x), y)
               loss:backward()
               optimizer:step()
               run:log { loss = loss }
               if optimizer.steps == 5 then note() end
            end
            run:validate(data)
         end
         run:finish()
         note()
      ]]
      assert.equal(early, late)
   end)

   it("does not keep Lua from collecting old garbage", function()
      local run = process.script [[
         local dpt = require "dptlua"
         local kept, settled, peak = {}, collectgarbage "count", 0
         for step = 1, 20000 do
            dpt.zeros { 1 << 16 } -- so the pool asks for a minor collection
            kept[step % 64] = ("x"):rep(1000) -- and this outlives several
            peak = math.max(peak, collectgarbage "count")
         end
         print(peak - settled)
      ]]
      local kilobytes = tonumber(process.succeeded(run).stdout)
      assert.is_true(kilobytes < 4096, kilobytes)
   end)

   it("frees a closed tensor at once, and backward frees what it kept", function()
      local w = dpt.ones({ 1 }, { requires_grad = true })
      collectgarbage()
      local before = core.memory().live
      local loss
      do
         local large <close> = dpt.ones { MEGABYTE }
         local product <close> = large * w
         loss = product:sum()
      end
      assert.is_true(core.memory().live - before >= 4 * MEGABYTE)
      assert.is_true(core.memory().live - before < 5 * MEGABYTE)
      loss:backward()
      assert.is_true(core.memory().live - before < MEGABYTE)
   end)

   it("refuses what cannot be met, and goes on", function()
      checks.refuses(function()
         dpt.zeros { 1 << 20, 1 << 20 }
      end, "out of memory", "4194304 MB wanted")
      assert.equal(3, dpt.ones({ 3 }):sum():item())
   end)
end)
