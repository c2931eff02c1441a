--- NaN, drifting replicas, and the verdict on speed.
local checks = require "support.checks"
local dpt = require "dptlua"
local files = require "support.files"
local process = require "support.process"
local runs = require "support.runs"

--- Eight steps of a loop written out. The words after the flags' say what happens in each.
local JOB = [[
local dpt = require "dptlua"
local nn, rank, sleep = dpt.nn, dpt.dist.rank(), require("dptlua.core").sleep
local args = dpt.cli("", { batch = 6, checkpoint_steps = 2, threads = 1 }):parse()
local model = nn.Sequential { nn.Dense { 3 }, nn.BatchNorm(), nn.Dense { 1, name = "last" } }
local optimizer = dpt.optim.Adam { lr = 0.01 }
local train = dpt.data.from_tensors(dpt.randn { 48, 2 }, dpt.randn { 48, 1 })
local run <close> = dpt.run { args = args, model = model, optimizer = optimizer, train = train }
for _ in run:epochs() do
   for x, y in run:batches() do
      local step, extra = run:step() + 1, 0
      %s
      local loss = dpt.losses.mse(model(x), y) + extra
      loss:backward()
      optimizer:step()
      run:log { loss = loss }
   end
end
run:finish()
]]

local function train(ranks, event, ...)
   local device = os.getenv "DPTLUA_TEST_DEVICE" or "cpu"
   local words = { "--out", "out", "--device", device, ... }
   local result = process.script(JOB:format(event), words, { ranks = ranks, timeout = 60 })
   return result, result.cwd .. "/out"
end

local function all_finite(path)
   for name, array in pairs(dpt.io.load(path)) do
      assert.is_true(array:to("f32"):abs():sum():item() < math.huge, name)
   end
end

local BAD_INPUT = "if step == 5 and rank == dpt.dist.size() - 1 then x = x / 0 end"

describe("a NaN", function()
   local CASES = {
      {
         "in the input of one rank",
         3,
         BAD_INPUT,
         "step 5: the loss is NaN or infinite on rank 2.",
      },
      { "without mpirun", nil, BAD_INPUT, "step 5: the loss is NaN or infinite." },
      {
         "in a loss whose gradients are finite",
         2,
         "extra = step == 5 and rank == 1 and math.huge or 0",
         "step 5: the loss is NaN or infinite on rank 1.",
      },
      {
         "in a gradient of a finite loss",
         3,
         "if step == 5 and rank == 1 then extra = (model[1].bias * 0):sqrt():sum() end",
         "step 5: a gradient is NaN or infinite on rank 1.",
      },
   }
   for _, case in ipairs(CASES) do
      it(case[1] .. " stops all ranks, and spares the checkpoints", function()
         local result, out = train(case[2], case[3])
         assert.equal(1, result.status)
         assert.equal(1, process.count(result.stderr, case[4]), result.stderr)
         local saved = files.list(out .. "/checkpoints")
         assert.matches("^step%-0*4%.h5$", saved[#saved])
         all_finite(out .. "/checkpoints/" .. saved[#saved])
      end)
   end

   it("is skipped on request, and leaves no trace in the model or the means", function()
      local function after(steps)
         local result, out = train(2, BAD_INPUT, "--on-nan", "skip", "--steps", steps)
         return checks.flatten(dpt.load(out .. "/model.h5"):parameters()),
            out,
            process.succeeded(result)
      end
      checks.near(after(4), after(5), 0)
      local weights, out, result = after(8)
      assert.is_true(checks.compare(after(5), weights) > 0)
      all_finite(out .. "/model.h5")
      assert.matches("skipped step 5, since the loss is NaN or infinite on rank 1", result.stderr)
      local summary = runs.json(out, "summary")
      assert.equal(1, summary.skipped_steps)
      assert.is_number(summary.loss)
   end)

   it("in every step ends even a run that skips", function()
      local result = train(nil, "x = x / 0", "--on-nan", "skip", "--epochs", 20, "--no-checkpoint")
      assert.equal(1, result.status)
      assert.matches("step 100: .* each of the last 100 steps", result.stderr)
   end)

   it("reaches the weights if it is to be ignored", function()
      local result, out = train(nil, BAD_INPUT, "--on-nan", "ignore")
      process.succeeded(result)
      assert.is_false(pcall(all_finite, out .. "/model.h5"))
   end)
end)

describe("replicas that have drifted", function()
   local DRIFT = "if step == 3 and rank == 2 then model[3].weight:assign(model[3].weight * %s) end"

   it("stop the job before they are saved", function()
      local result, out = train(3, DRIFT:format(1.01))
      assert.equal(1, result.status)
      assert.matches('at step 4, "last.weight" on rank 2 differs from rank 0', result.stderr)
      assert.equal(1, #files.list(out .. "/checkpoints"))
   end)

   it("are found by the periodic check", function()
      local result = train(3, DRIFT:format(1.01), "--no-checkpoint", "--check-replicas", 5)
      assert.matches("drifted apart: at step 5", result.stderr)
   end)

   it("by rounding alone are brought together", function()
      local result = process.succeeded((train(3, DRIFT:format "(1 + 2^-22)")))
      assert.equal(1, process.count(result.stderr, "differed by rounding"))
   end)
end)

describe("the verdict", function()
   it("names the slowest rank, and counts the others' waiting as communication", function()
      local result, out = train(3, "sleep(rank == 1 and 0.1 or 0)")
      local pattern =
         "Time in steps: %d+%% data, %d+%% compute, %d+%% communication; the slowest is rank 1 "
      assert.matches(pattern, process.succeeded(result).stdout)
      local summary = runs.json(out, "summary")
      assert.equal(1, summary.slowest_rank)
      assert.is_true(summary.communication_fraction > summary.compute_fraction)
      local parts = summary.data_fraction
         + summary.compute_fraction
         + summary.communication_fraction
      assert.near(1, parts, 1e-9)
   end)

   it("counts a slow source as data", function()
      local slow = dpt.data.from_function(8, function()
         require("dptlua.core").sleep(0.15)
         return dpt.ones { 2 }, 0.5
      end)
      local summary = dpt.fit {
         model = dpt.nn.Dense { 1 },
         optimizer = dpt.optim.SGD(),
         train = slow,
         loss = "mse",
         batch = 2,
         out = files.temp_folder(),
         quiet = true,
      }
      assert.is_true(summary.data_fraction > 0.5)
      assert.equal(0, summary.communication_fraction)
   end)
end)

describe("gradients", function()
   local function weights(ranks, ...)
      local result, out = train(ranks, "", "--sync-bn", ...)
      process.succeeded(result)
      return checks.flatten(dpt.load(out .. "/model.h5")[3].weight)
   end

   it("sum alike in buckets of any size, and nearly so in bf16", function()
      local plain = weights(2)
      checks.near(plain, weights(2, "--bucket-mb", 0.001), 0)
      local compressed = weights(3, "--compression", "bf16", "--bucket-mb", 0.001)
      checks.near(plain, compressed, 2e-3)
      assert.is_true(checks.compare(weights(3), compressed) > 0)
   end)

   it("need the same buckets on every rank", function()
      local source = [[local dpt = require "dptlua"
         dpt.dist.configure { bucket_mb = 1 + dpt.dist.rank() }
         dpt.optim.SGD():bind { dpt.ones({ 2 }, { requires_grad = true }) }]]
      local result = process.script(source, {}, { ranks = 2 })
      assert.matches("rank 1 is at bind, with buckets of 524288 gradients in f32", result.stderr)
      checks.refuses(function()
         dpt.dist.configure { bucket_mb = 1e-9 }
      end, "bucket_mb")
   end)
end)
