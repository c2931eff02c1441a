--- Gradient buckets and users' collectives, on tensors that live on stand-in GPUs.
local process = require "support.process"
local stand_in = require "support.stand_in"

local ROUTES = {
   { "NCCL, with priority for compute", { STAND_IN_PRIORITY = "compute" } },
   { "NCCL, with priority for sums", { STAND_IN_PRIORITY = "reduce" } },
   {
      "the host, with priority for compute",
      { STAND_IN_PRIORITY = "compute", STAND_IN_CARDS = "1" },
   },
   { "the host, with priority for copies", { STAND_IN_PRIORITY = "reduce", STAND_IN_CARDS = "1" } },
}

-- A bucket holds up to 2^16 elements. Nothing reads back between backward and the update,
-- which would hide a missing wait.
local BUCKETS = [[
   dpt.dist.configure { bucket_mb = 0.25 }
   local function leaf(count) return dpt.ones({ count }, { requires_grad = true }) end
   local twice, unused, large, lonely = leaf(5), leaf(50000), leaf(17000), leaf(3)
   local optimizer = dpt.optim.SGD { lr = 1 }:bind { twice, unused, large, lonely }
   for _ = 1, 2 do
      local loss = twice:sum() * rank + large:sum() * (2 * rank + 1) + twice:sum()
      loss = rank == 1 and loss + lonely:sum() * 6 or loss
      loss:backward()
      optimizer:step()
   end
   expect(-2, twice) expect(1, unused) expect(-3, large) expect(-5, lonely)

   ;(twice:sum() * rank):backward()
   ;(twice:sum() * 3):backward()
   expect(3.5, twice.grad)
]]

describe("gradients of several buckets are summed", function()
   for _, route in ipairs(ROUTES) do
      it("through " .. route[1], function()
         local options = stand_in.two_ranks(route[2])
         local count = stand_in.trace(options)
         process.succeeded(process.script(stand_in.PRELUDE .. BUCKETS, {}, options))
         if route[1]:find "the host" then
            assert.equal(0, count "nccl")
         else
            local ranks, passes = 2, 4
            assert.is_true(count "nccl" >= 2 * ranks * passes)
         end
      end)
   end
end)

describe("compressed gradients are summed, and one NaN stops every card's update,", function()
   local source = [[
      dpt.dist.configure { compression = "bf16", bucket_mb = 0.001 }
      local first = dpt.ones({ 700 }, { requires_grad = true })
      local second = dpt.ones({ 3 }, { requires_grad = true })
      local optimizer = dpt.optim.SGD { lr = 1 }:bind { first, second }
      optimizer.handle:guard(true)
      for _, extra in ipairs { 0, rank == 1 and 0 / 0 or 0 } do
         ;(first:sum() * (2 + 2 ^ -10) + second:sum() * 6 * rank + extra):backward()
         optimizer:step()
      end
      expect(-1, first) expect(-2, second)
      local health = optimizer.handle:take_health():totable()
      assert(health[1] ~= health[1] and (health[2] ~= health[2]) == (rank == 1))
   ]]
   for _, route in ipairs { ROUTES[2], ROUTES[3] } do
      it("through " .. route[1], function()
         process.succeeded(
            process.script(stand_in.PRELUDE .. source, {}, stand_in.two_ranks(route[2]))
         )
      end)
   end
end)

describe("collectives", function()
   it("take tensors on a card, and leave their results there", function()
      local source = [[
         for _, dtype in ipairs { "f32", "bf16", "i32" } do
            local x = dpt.full({ rank + 1, 3 }, rank + 2, { dtype = dtype })
            local row = x:slice(1, 1, 1)
            local function check(value, result)
               assert(result:device() == "cuda:" .. rank and result:dtype() == dtype)
               expect(value, result)
            end
            check(5, dpt.dist.allreduce(row))
            check(3, dpt.dist.allreduce(row, "max"))
            check(3, dpt.dist.broadcast(row, 1))
            local all = dpt.dist.allgather(x)
            assert(all:size(1) == 3)
            check(2, all:slice(1, 1, 1)) check(3, all:slice(1, 2))
            check(rank + 2, row)
         end
      ]]
      process.succeeded(process.script(stand_in.PRELUDE .. source, {}, stand_in.two_ranks()))
   end)
end)
