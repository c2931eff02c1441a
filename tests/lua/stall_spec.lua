--- Ranks that do not arrive. The watchdog ends every job here; none needs the harness's time-out.
local process = require "support.process"

local PRELUDE = [[local dpt = require "dptlua"; local dist = dpt.dist; local rank = dist.rank()
   local sleep = require("dptlua.core").sleep; local args = dpt.cli("", {}):parse()
]]

local function job(ranks, flags, source)
   local words = { "--device", "cpu" }
   for word in flags:gmatch "%S+" do
      words[#words + 1] = word
   end
   return process.script(PRELUDE .. source, words, { ranks = ranks, timeout = 60 })
end

local function shows(result, status, ...)
   assert.equal(status, result.status, result.stderr)
   for _, pattern in ipairs { ... } do
      assert.matches(pattern, result.stderr)
   end
end

describe("a rank that does not arrive", function()
   it("is named, once, and the job goes on when it does", function()
      local result =
         job(3, "--stall-warning 0.5", "dist.barrier(); sleep(rank // 2 * 1.5)\ndist.allreduce(1)")
      shows(
         result,
         0,
         "Warning: the job has stalled for %d s",
         "ranks 0%-1 on %S+ are waiting at allreduce %(sum%) of a number %(script.lua:4%)",
         "rank 2 on %S+ is NOT THERE: still running, after barrier"
      )
      assert.equal(
         process.count(result.stderr, "Warning"),
         process.count(result.stderr, "[rank 0]")
      )
   end)

   it("ends the job after the time-out, even if it is rank 0", function()
      local result = job(3, "--timeout 1", "while rank == 0 do sleep(1) end\ndist.barrier()")
      shows(
         result,
         1,
         "The job is ending",
         "rank 0 on %S+ is NOT THERE",
         "barrier %(script.lua:4%)"
      )
   end)

   it("is told from one that is frozen", function()
      local source = 'if rank == 1 then os.execute "kill -STOP $PPID" end\ndist.barrier()'
      shows(job(2, "--timeout 0.5", source), 1, "rank 1 on %S+ is NOT ANSWERING")
   end)

   it("is found in backward, at the script's line", function()
      local result = job(
         2,
         "--timeout 0.5",
         [[local w = dpt.ones({ 2 }, { requires_grad = true }); dpt.optim.SGD():bind { w }
           while rank == 1 do sleep(1) end
           w:sum():backward()]]
      )
      shows(result, 1, "rank 0 on %S+ is waiting at backward, .* %(script.lua:5%)")
   end)

   it("is found when all wait for messages", function()
      local result = job(2, "--timeout 0.5", "dist.receive(1 - rank, 7)")
      shows(
         result,
         1,
         "rank 0 on %S+ is waiting at receive from rank 1, with tag 7 %(script.lua:3%)"
      )
   end)
end)

describe("a message that can never come is an error at once", function()
   it("from a rank that has ended", function()
      local result = job(3, "", "if rank == 0 then dist.receive() end")
      shows(result, 1, "script.lua:3: receive: no message can come: rank %d is at the end of its")
   end)

   it("from a rank in a collective, and the ranks can go on", function()
      local result =
         job(2, "", "if rank == 1 then print(pcall(dist.receive, 0)) end\ndist.barrier()")
      assert.matches("rank 0 is at barrier %(script.lua:4%)", process.succeeded(result).stdout)
   end)
end)

describe("no stall is", function()
   local function is_calm(result)
      assert.equal("", process.succeeded(result).stderr)
   end

   it("a long validation or checkpoint on one rank", function()
      is_calm(
         job(
            2,
            "--timeout 0.5 --stall-warning 0.3 --quiet --batch 4",
            [[local store = require "dptlua.checkpoint.store"
           local save, calls = store.save, 0
           function store.save(...) sleep(1.5); return save(...) end
           local function slow(output) calls = calls + 1; sleep(calls == 3 and rank * 1.5 or 0); return output:mean() end
           local data = dpt.data.from_tensors(dpt.randn { 4, 2 }, dpt.randn { 4, 1 })
           dpt.fit { args = args, model = dpt.nn.Dense { 1 }, optimizer = dpt.optim.SGD(),
                     train = data, valid = data, loss = "mse", metrics = { slow = slow } }
           assert(calls == 3)]]
         )
      )
   end)

   it("work that all ranks do, or that one does after the others have ended", function()
      is_calm(job(2, "--timeout 0.4", "sleep(1); dist.barrier(); sleep(1 - rank)"))
   end)

   it("a wait while other ranks make headway", function()
      is_calm(job(
         3,
         "--timeout 0.6",
         [[for _ = 1, rank > 0 and 15 or 0 do
              sleep(0.1)
              if rank == 1 then dist.send(1, 2) else dist.receive(1) end
           end
           dist.barrier()]]
      ))
   end)
end)
