--- A small Vision Transformer trains to the same numbers on the CPU and on the stand-in GPU.
local checks = require "support.checks"
local dpt = require "dptlua"
local files = require "support.files"
local json = require "dkjson"
local noise = require "support.noise"
local process = require "support.process"
local stand_in = require "support.stand_in"

-- Its 37 tokens are enough for the fused form.
local SCRIPT = [[
   local dpt, json = require "dptlua", require "dkjson"
   local T = dpt.transforms
   local args = dpt.cli("Train a small ViT", { batch = 4, epochs = 2, recompute = false }):parse()
   local train = dpt.data.open(args):map { T.resize(24), T.normalize(128, 64) }
   local model = dpt.models.vit {
      3, patch = 4, width = 32, depth = 2, heads = 2, mlp = 64, dropout = 0.1,
      recompute = args.recompute,
   }
   local optimizer = dpt.optim.SGD { lr = 0.02, momentum = 0.9 }
   local run <close> = dpt.run { args = args, model = model, optimizer = optimizer, train = train }
   local losses = {}
   for _ in run:epochs() do
      for x, y in run:batches() do
         local loss = dpt.losses.cross_entropy(model(x), y)
         loss:backward()
         optimizer:step()
         losses[#losses + 1] = loss:item()
      end
   end
   run:finish()
   local file <close> = assert(io.open("losses.json", "w"))
   file:write(json.encode(losses))
]]

local DATA = noise(10)
-- On the CPU, bf16 differs from f32 by 0.006 in a loss and 0.4% in the weights. Without its last
-- five updates, a run is off by 17% in its weights.
local LOSS_TOLERANCE = { f32 = 1e-4, bf16 = 0.02 }
local WEIGHT_TOLERANCE = { f32 = 1e-5, bf16 = 0.01 }

local function train(flags, options)
   local words = { "--data", DATA, "--out", "out", "--threads", 1 }
   for word in flags:gmatch "%S+" do
      words[#words + 1] = word
   end
   local cwd = process.succeeded(process.script(SCRIPT, words, options)).cwd
   local weights = {}
   for index, entry in ipairs(dpt.load(cwd .. "/out/model.h5"):state()) do
      weights[index] = entry.tensor:totable()
   end
   return { losses = json.decode(files.read(cwd .. "/losses.json")), weights = weights }
end

local on_cpu = {}

--- Returns how many fused passes the run on the card made.
local function agrees(dtype, flags, env)
   on_cpu[dtype] = on_cpu[dtype] or train("--device cpu --dtype " .. dtype)
   local options = { env = env }
   local count = stand_in.trace(options)
   local on_card = train(("--device cuda --strict-f32 --dtype %s %s"):format(dtype, flags), options)
   assert.is_true(count "launch" > 0)
   assert.equal(6, #on_card.losses)
   checks.near(on_cpu[dtype].losses, on_card.losses, LOSS_TOLERANCE[dtype])
   local _, difference, size = checks.compare(on_cpu[dtype].weights, on_card.weights)
   assert.near(0, difference / size, WEIGHT_TOLERANCE[dtype], "the weights")
   return count "attention"
end

describe("a small ViT has the CPU's losses", function()
   local OTHER_WAY = { STAND_IN_PRIORITY = "reduce", EMULATOR_ORDER = "reverse" }
   -- Each of the two batch sizes has a trial of each pass, and each of six steps has two blocks.
   local TRIALS, BLOCKS = 2 * 2, 6 * 2

   it("in f32", function()
      assert.equal(0, agrees("f32", "", {}))
   end)

   it("in f32, when it recomputes", function()
      assert.equal(0, agrees("f32", "--recompute", OTHER_WAY))
   end)

   it("in bf16, with fused attention", function()
      assert.equal(TRIALS + 2 * BLOCKS, agrees("bf16", "", {}))
   end)

   it("in bf16, with fused attention, when it recomputes", function()
      assert.equal(TRIALS + 3 * BLOCKS, agrees("bf16", "--recompute", OTHER_WAY))
   end)

   it("in bf16, with attention as products", function()
      assert.equal(0, agrees("bf16", "", { DPTLUA_FUSED_ATTENTION = "off" }))
   end)
end)
