local checks = require "support.checks"
local dpt = require "dptlua"
local files = require "support.files"
local process = require "support.process"

local PRELUDE = 'local dpt = require "dptlua"; local dist = dpt.dist; local rank = dist.rank()\n'

local function on_ranks(ranks, source, env)
   return process.script(PRELUDE .. source, {}, { ranks = ranks, env = env, timeout = 60 })
end

describe("collectives", function()
   it("are harmless on one rank", function()
      local dist, x = dpt.dist, dpt.tensor { { 1, 2 } }
      dist.barrier()
      assert.same({ 0, 1, 0 }, { dist.rank(), dist.size(), dist.local_rank() })
      assert.same({ 3, 3, { 3 } }, { dist.allreduce(3), dist.broadcast(3), dist.allgather(3) })
      for _, result in ipairs { dist.allreduce(x, "mean"), dist.broadcast(x), dist.allgather(x) } do
         assert.same({ { 1, 2 } }, result:totable())
      end
   end)

   it("combine numbers and tensors of every type on three", function()
      process.succeeded(on_ranks(
         3,
         [[
         local assert = require "luassert"
         assert.same({ 3, rank }, { dist.size(), dist.local_rank() })
         assert.equal(6, dist.allreduce(rank + 1))
         assert.equal(0.5, dist.allreduce(rank == 0 and 0 or 0.75, "mean"))
         assert.same({ -2, 0 }, { dist.allreduce(-rank, "min"), dist.allreduce(-rank, "max") })
         assert.equal(math.maxinteger - 2, dist.broadcast(math.maxinteger - rank, 2))
         assert.same({ 0, 10, 20 }, dist.allgather(10 * rank))
         local spoilt = dist.allreduce(rank == 1 and 0 / 0 or 1, "max")
         assert.is_true(spoilt ~= spoilt)
         for _, dtype in ipairs { "f32", "i32", "u8" } do
            local x = dpt.tensor({ rank, 200 }, { dtype = dtype })
            assert.same({ 3, 600 }, dist.allreduce(x):totable())
            assert.same({ 1, 200 }, dist.allreduce(x, "mean"):totable())
            assert.same({ 2, 200 }, dist.allreduce(x, "max"):totable())
            assert.same({ 1, 200 }, dist.broadcast(x, 1):totable())
            assert.same({ rank, 200 }, x:totable())
            local rows = dpt.full({ rank, 2 }, rank, { dtype = dtype })
            assert.same({ { 1, 1 }, { 2, 2 }, { 2, 2 } }, dist.allgather(rows):totable())
         end
         assert.same({ 0, 1, 2 }, dist.allgather(dpt.tensor(rank)):totable())
      ]]
      ))
   end)

   it("refuse wrong arguments", function()
      checks.refuses(function()
         dpt.dist.allreduce(1, "average")
      end, '"sum", "mean"', "average")
      checks.refuses(function()
         dpt.dist.broadcast(1, 1)
      end, "root is 1, but the ranks are 0 to 0")
      checks.refuses(function()
         dpt.dist.allgather "text"
      end, "a tensor or a number")
   end)
end)

describe("the whole job ends, with one message,", function()
   local function fails(source, ...)
      local result = on_ranks(3, source)
      assert.equal(1, result.status)
      for _, text in ipairs { ... } do
         assert.equal(1, process.count(result.stderr, text), result.stderr)
      end
   end

   it("when one rank has an error while the others wait or compute", function()
      fails(
         [[if rank == 2 then error "the disk is on fire" end
           if rank == 1 then dist.barrier() end
           while true do end]],
         "[rank 2]",
         "script.lua:2: the disk is on fire"
      )
   end)

   it("when all have the same error", function()
      fails("dpt.zeros { -1 }", "negative size")
   end)

   it("when ranks pass different shapes", function()
      fails(
         "dist.allreduce(dpt.ones { rank == 1 and 3 or 2 })",
         "ranks 0, 2 are at allreduce (sum) of f32 {2} (script.lua:2)",
         "rank 1 is at allreduce (sum) of f32 {3} (script.lua:2)"
      )
   end)

   it("when only one calls a collective", function()
      fails(
         "if rank == 0 then dist.barrier() end",
         "rank 0 is at barrier (script.lua:2)",
         "ranks 1-2 are at the end of its script"
      )
   end)

   it("when one of a team has ended", function()
      fails(
         "local _ <close> = dist.split(rank // 2):enter(); if rank == 0 then dist.barrier() end",
         "rank 0 is at barrier (script.lua:2)",
         "rank 1 is at the end of its script"
      )
   end)

   it("when their models differ", function()
      fails(
         [[
         local model = dpt.nn.Dense { 2 + rank // 2 }
         model:initialize { 1, 4 }
         dpt.optim.SGD():bind(model)
      ]],
         "weight {2, 4}",
         "weight {3, 4}"
      )
   end)
end)

describe("the default number of threads", function()
   local SHOW = 'print("threads=" .. require("dptlua.core").threads())'
   local UNSET = { OMP_NUM_THREADS = false }

   it("follows the affinity mask", function()
      local first_core = files.read("/proc/self/status"):match "Cpus_allowed_list:%s*(%d+)"
      local words = { "taskset", "-c", first_core, process.executable, "-e", SHOW }
      assert.equal("threads=1\n", process.succeeded(process.run(words, { env = UNSET })).stdout)
   end)

   it("shares the cores among the ranks", function()
      local alone = tonumber(on_ranks(nil, SHOW, UNSET).stdout:match "threads=(%d+)")
      local shared = process.succeeded(on_ranks(2, SHOW, UNSET)).stdout
      assert.equal(2, process.count(shared, ("threads=%d\n"):format(math.max(alone // 2, 1))))
   end)
end)
