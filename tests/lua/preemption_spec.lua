--- Signals: a checkpoint at an agreed step, status 75, and the bits of an unbroken run afterwards.
local files = require "support.files"
local process = require "support.process"
local resumable = require "support.resumable"
local runs = require "support.runs"

local PREEMPTED, LONG = 75, "--epochs 6 --patience 100 "

local function same_results(expected, actual)
   assert.is_true(files.read(expected .. "/model.h5") == files.read(actual .. "/model.h5"))
   assert.same(runs.records(expected), runs.records(actual))
end

local function stopped(result, cause)
   assert.equal(PREEMPTED, result.status, result.stderr)
   assert.equal(
      1,
      process.count(result.stderr, "Stopped by " .. cause .. " at step"),
      result.stderr
   )
   return math.tointeger(result.stderr:match "at step (%d+)")
end

describe("a signal stops fit with a checkpoint:", function()
   local unbroken = {}
   local CASES = {
      { "Ctrl-C without mpirun", "INT --signal-at 3", 1, "SIGINT" },
      { "SIGTERM on one rank", "TERM --signal-rank 1 --signal-at 4", 2, "SIGTERM on rank 1" },
      { "SIGUSR1 during validation", "USR1 --signal-rank 0 --signal-at 9", 2, "SIGUSR1 on rank 0" },
      { "SIGUSR1 to mpirun", "USR1 --signal-launcher --signal-at 2", 2, "SIGUSR1 on rank %d" },
      { "in an accumulation", "TERM --signal-at 1", 1, "SIGTERM", "--grad-accum-steps 3 " },
   }
   for _, case in ipairs(CASES) do
      it(case[1], function()
         local options, flags = { ranks = case[3] > 1 and case[3] or nil }, LONG .. (case[5] or "")
         local out, key = files.temp_folder(), flags .. case[3]
         local result = resumable.try(out, flags .. "--signal " .. case[2], options)
         local step = stopped(result, result.stderr:match(case[4]) or case[4])
         assert.is_false(files.exists(out .. "/model.h5"))
         local _, resumed = resumable.run(out, flags, options)
         assert.matches(("Resuming from .* at step %d,"):format(step), resumed.stdout)
         unbroken[key] = unbroken[key] or resumable.run(nil, flags, options)
         same_results(unbroken[key], out)
      end)
   end
end)

it("SIGTERM to mpirun, which soon kills its ranks, leaves a checkpoint to go on from", function()
   local options, flags = { ranks = 2 }, "--epochs 30 "
   local out = files.temp_folder()
   local result =
      resumable.try(out, flags .. "--signal TERM --signal-launcher --signal-at 20", options)
   assert.are_not.equal(0, result.status)
   assert.matches("Resuming from", select(2, resumable.run(out, flags, options)).stdout)
   same_results(resumable.run(nil, flags, options), out)
end)

local LOOP = [[
local dpt = require "dptlua"
local args = dpt.cli("", { batch = 2, device = "cpu" }):parse()
local data = dpt.data.from_tensors(dpt.randn { 4000, 2 }, dpt.randn { 4000, 1 })
local model, optimizer = dpt.nn.Dense { 1 }, dpt.optim.SGD()
local function signal(name) io.popen("kill -" .. name .. " $PPID"):close() end
]]

local function own_loop(options, body, ...)
   local start = "local run <close> = dpt.run { args = args, model = model, optimizer = optimizer, "
      .. ("train = data, %s }\n"):format(options)
   return process.script(LOOP .. start .. body, { "--out", "out", ... })
end

local STEPS = [[
for _ in run:epochs() do
   for x, y in run:batches() do
      dpt.losses.mse(model(x), y):backward()
      optimizer:step()
      if run:step() == 5 then %s end
   end
end
print "finished"
]]

describe("in a loop written out", function()
   it("a signal needs no code", function()
      local result = own_loop("", STEPS:format 'signal "USR1"')
      local step = stopped(result, "SIGUSR1")
      assert.matches(
         "^step%-0*" .. step .. "%.h5$",
         files.list(result.cwd .. "/out/checkpoints")[1]
      )
      assert.not_matches("finished", result.stdout)
   end)

   it("a signal does not wait for a long validation", function()
      local result = own_loop(
         "",
         [[local batches = 0
           local function count(output)
              batches = batches + 1
              assert(batches < 20)
              if batches == 1 then signal "TERM" end
              return output:mean()
           end
           run:validate(data, { loss = "mse", metrics = { seen = count } })]]
      )
      stopped(result, "SIGTERM")
   end)

   it("a second Ctrl-C ends it at once", function()
      assert.equal(130, own_loop("", STEPS:format 'signal "INT"; signal "INT"').status)
   end)

   it("signals are left alone on request, without checkpoints, and after the run", function()
      assert.equal(143, own_loop("signals = false", STEPS:format 'signal "TERM"').status)
      assert.equal(143, own_loop("", STEPS:format 'signal "TERM"', "--no-checkpoint").status)
      assert.equal(143, own_loop("", 'run:finish(); signal "TERM"').status)
   end)
end)

describe("under a strategy", function()
   local JOB = LOOP
      .. [[
      local rank, calls = dpt.dist.rank(), 0
      local function loss(output, y)
         calls = calls + 1
         if calls == 5 and tostring(rank) == os.getenv "SIGNALLED" then signal "USR1" end
         return dpt.losses.mse(output, y)
      end
      local summary = dpt.fit { args = args, model = model, optimizer = optimizer, loss = loss,
         train = data:subset(400), strategy = dpt.strategy.EASGD { processes = 2 } }
      print("steps", summary.steps)]]

   it("a signal on a worker's second rank stops all, and the rest follows a restart", function()
      local options = { ranks = 5, env = { SIGNALLED = "4" }, cwd = files.temp_folder() }
      local step = stopped(process.script(JOB, { "--out", "out" }, options), "SIGUSR1 on rank 4")
      assert.is_true(step < 200)
      options.env = nil
      local result = process.succeeded(process.script(JOB, { "--out", "out" }, options))
      assert.equal(5, process.count(result.stdout, "steps\t200"))
      assert.matches("the slowest is rank [1-4] ", result.stdout)
   end)
end)

it("examples/slurm.sbatch requeues after a signal, and not after the end", function()
   local cwd, tools = files.temp_folder(), files.temp_folder()
   files.write(
      tools .. "/srun",
      '#!/bin/sh\nwhile [ "${1#--}" != "$1" ]; do shift; done; exec "$@"\n'
   )
   files.write(tools .. "/scontrol", '#!/bin/sh\necho "$@" >>asked\n')
   process.succeeded(process.run { "chmod", "+x", tools .. "/srun", tools .. "/scontrol" })
   local env =
      { PATH = tools .. ":" .. os.getenv "PATH", SLURM_JOB_ID = "7", DPTLUA = process.executable }
   local words =
      { "bash", files.root .. "/examples/slurm.sbatch", resumable.script, "--data", resumable.data }
   local options = { cwd = cwd, env = env }
   local signalled = table.move(
      { "--signal", "USR1", "--signal-at", 0 },
      1,
      4,
      #words + 1,
      { table.unpack(words) }
   )
   stopped(process.run(signalled, options), "SIGUSR1")
   assert.matches(
      "Resuming from runs/job%-7/",
      process.succeeded(process.run(words, options)).stdout
   )
   assert.equal("requeue 7\n", files.read(cwd .. "/asked"))
end)
