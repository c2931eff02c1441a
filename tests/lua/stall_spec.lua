--- Ranks that do not arrive. The watchdog ends every job here; none needs the harness's time-out.
local process = require "support.process"

--- The limit in seconds, beyond what a loaded machine delays a rank by. Scripts have it too.
local LIMIT = os.getenv "DPTLUA_SANITIZED" == "1" and 3 or 1.5

--- The ranks meet before they take the flags, since they start at different speeds.
local PRELUDE = [[local dpt = require "dptlua"; local dist = dpt.dist; local rank = dist.rank()
   local sleep, LIMIT = require("dptlua.core").sleep, %g
   dist.barrier(); local args = dpt.cli("", {}):parse()
]]

--- Each of the flags gets the limit.
local function job(ranks, flags, source)
   local words = { "--device", "cpu" }
   for flag in flags:gmatch "%S+" do
      words[#words + 1] = ("%s=%g"):format(flag, LIMIT)
   end
   return process.script(PRELUDE:format(LIMIT) .. source, words, { ranks = ranks })
end

local function shows(result, status, ...)
   assert.equal(status, result.status, result.stderr)
   for _, pattern in ipairs { ... } do
      assert.matches(pattern, result.stderr)
   end
end

describe("a rank that does not arrive", function()
   it("is named, once, and the job goes on when it does", function()
      local result = job(
         3,
         "--stall-warning",
         [[local launcher = io.open("/proc/self/status"):read("a"):match "PPid:%s*(%d+)"
           local function printed() return io.open("/proc/" .. launcher .. "/fd/2"):read "a" end
           dist.barrier()
           while rank == 2 and not printed():find "Warning" do sleep(0.1) end
           dist.allreduce(1)]]
      )
      shows(
         result,
         0,
         "Warning: the job has stalled for %d s",
         "ranks 0%-1 on %S+ are waiting at allreduce %(sum%) of a number %(script.lua:8%)",
         "rank 2 on %S+ is NOT THERE: still running, after barrier"
      )
      assert.equal(1, process.count(result.stderr, "Warning"), result.stderr)
   end)

   it("ends the job after the time-out, even if it is rank 0", function()
      local result = job(3, "--timeout", "while rank == 0 do sleep(1) end\ndist.barrier()")
      shows(
         result,
         1,
         "The job is ending",
         "rank 0 on %S+ is NOT THERE",
         "barrier %(script.lua:5%)"
      )
   end)

   it("is told from one that is frozen", function()
      local source = 'if rank == 1 then os.execute "kill -STOP $PPID" end\ndist.barrier()'
      shows(job(2, "--timeout", source), 1, "rank 1 on %S+ is NOT ANSWERING")
   end)

   it("is found in backward, at the script's line", function()
      local result = job(
         2,
         "--timeout",
         [[local w = dpt.ones({ 2 }, { requires_grad = true }); dpt.optim.SGD():bind { w }
           while rank == 1 do sleep(1) end
           w:sum():backward()]]
      )
      shows(result, 1, "rank 0 on %S+ is waiting at backward, .* %(script.lua:6%)")
   end)

   it("is found when all wait for messages", function()
      local result = job(2, "--timeout", "dist.receive(1 - rank, 7)")
      shows(
         result,
         1,
         "rank 0 on %S+ is waiting at receive from rank 1, with tag 7 %(script.lua:4%)"
      )
   end)
end)

describe("a message that can never come is an error at once", function()
   it("from a rank that has ended", function()
      local result = job(3, "", "if rank == 0 then dist.receive() end")
      shows(result, 1, "script.lua:4: receive: no message can come: rank %d is at the end of its")
   end)

   it("from a rank in a collective, and the ranks can go on", function()
      local result =
         job(2, "", "if rank == 1 then print(pcall(dist.receive, 0)) end\ndist.barrier()")
      assert.matches("rank 0 is at barrier %(script.lua:5%)", process.succeeded(result).stdout)
   end)
end)

describe("no stall is", function()
   local function is_calm(result)
      assert.equal("", process.succeeded(result).stderr)
   end

   it("a long validation or checkpoint on one rank", function()
      is_calm(job(
         2,
         "--timeout --stall-warning",
         [[local store = require "dptlua.checkpoint.store"
           local save, calls = store.save, 0
           function store.save(...) sleep(LIMIT + 1); return save(...) end
           local function slow(output)
              calls = calls + 1
              sleep(calls == 3 and rank * (LIMIT + 1) or 0)
              return output:mean()
           end
           local data = dpt.data.from_tensors(dpt.randn { 4, 2 }, dpt.randn { 4, 1 })
           dpt.fit { args = args, model = dpt.nn.Dense { 1 }, optimizer = dpt.optim.SGD(),
                     train = data, valid = data, loss = "mse", metrics = { slow = slow },
                     quiet = true, batch = 4 }
           assert(calls == 3)]]
      ))
   end)

   it("work that all ranks do, or that one does after the others have ended", function()
      local source = "sleep(LIMIT + 1); dist.barrier(); sleep((1 - rank) * (LIMIT + 1))"
      is_calm(job(2, "--timeout", source))
   end)

   it("a worker's steps between two contacts", function()
      is_calm(
         job(
            2,
            "--timeout",
            [[local function slow(...) sleep(LIMIT / 10); return dpt.losses.mse(...) end
           dpt.fit { model = dpt.nn.Dense { 1 }, optimizer = dpt.optim.SGD(), loss = slow,
                     train = dpt.data.from_tensors(dpt.randn { 17, 2 }, dpt.randn { 17, 1 }),
                     strategy = dpt.strategy.EASGD { sync_every = 100 }, batch = 1, quiet = true }]]
         )
      )
   end)

   it("a wait while other ranks make headway", function()
      is_calm(job(
         3,
         "--timeout",
         [[for _ = 1, rank > 0 and 17 or 0 do
              sleep(LIMIT / 10)
              if rank == 1 then dist.send(1, 2) else dist.receive(1) end
           end
           dist.barrier()]]
      ))
   end)
end)
