--- Masters and workers on stand-in GPUs.
local expectations = require "strategy.expectations"
local files = require "support.files"
local launch = require "strategy.launch"
local process = require "support.process"
local runs = require "support.runs"
local stand_in = require "support.stand_in"

it("workers of two cards sum by NCCL, and all follow the formulas with masters on cards", function()
   local env = { DPTLUA_TEST_DEVICE = "cuda", STAND_IN_CARDS = "7", MASTER_GPU = "1" }
   local options = { ranks = 7, env = env }
   local count = stand_in.trace(options)
   local result_of = launch("formulas", options)
   for _, case in ipairs(expectations.CASES) do
      expectations.check(result_of(case))
   end
   assert.is_true(count "nccl" > 0)
end)

it("the example keeps its master off the cards, and monitors those that workers have", function()
   local cwd = files.temp_folder()
   local dpt = require "dptlua"
   dpt.io.save(cwd .. "/data.h5", { features = dpt.randn { 12, 3 }, labels = dpt.ones { 12, 1 } })
   files.write(cwd .. "/model.lua", 'return require("dptlua").nn.Dense { 1 }')
   local words = { files.root .. "/examples/param_server.lua", "model.lua", "data.h5", "data.h5" }
   table.move({ "--monitor", "--max-gpus", 2, "--out", "run" }, 1, 5, #words + 1, words)
   local env = { STAND_IN_CARDS = "4", LD_LIBRARY_PATH = os.getenv "DPTLUA_NVML_FOLDER" }
   process.succeeded(process.dptlua(words, { ranks = 4, cwd = cwd, env = env }))
   local history = runs.json(cwd .. "/run", "model_train_history").history
   assert.is_nil(history["0"].gpu_percent)
   local cards = {}
   for rank = 1, 3 do
      local own = history[tostring(rank)]
      cards[rank] = own.gpu_percent[1] - history["2"].gpu_percent[1]
      assert.same({ 3 }, own.gpu_mb)
   end
   assert.same({ 1, 0, 1 }, cards)
end)
