--- What a step of a small ResNet asks of the card, as bench/gpu_step.lua counts it.
local files = require "support.files"
local json = require "dkjson"
local process = require "support.process"
local stand_in = require "support.stand_in"

local SCRIPT = [[
   local dpt = require "dptlua"
   local nn = dpt.nn
   local args = dpt.cli("Count", { size = 16, batch = 4, epochs = 1 }):parse()
   local function conv() return nn.Conv2d { 8, padding = "same" } end
   dpt.fit {
      args = args,
      model = nn.Sequential {
         conv(), nn.BatchNorm(), nn.ReLU(), nn.MaxPool { 2 },
         nn.Residual { conv(), nn.BatchNorm() }, nn.ReLU(),
         nn.GlobalAvgPool(), nn.Dense { 3 },
      },
      train = dpt.data.open(args):map { dpt.transforms.normalize(128, 64) },
      optimizer = dpt.optim.Adam(),
   }
]]
local FLAGS = "--synthetic --num-classes 3 --seed 1 --device cuda --dtype bf16 --quiet"

-- Elements: of the images, of the maps before and after pooling, and of the weights.
local IMAGES, LARGE, SMALL = 4 * 16 * 16 * 3, 4 * 16 * 16 * 8, 4 * 8 * 8 * 8
local FIRST_WEIGHTS, SECOND_WEIGHTS = 8 * 3 * 3 * 3, 8 * 3 * 3 * 8
local BF16 = 2

local function count_step(work)
   local options = { cwd = files.temp_folder() }
   options.env = { STAND_IN_WORK = work, STAND_IN_EPILOGUE = "always" }
   stand_in.trace(options)
   files.write(options.cwd .. "/train.lua", SCRIPT)
   local words = { files.root .. "/bench/gpu_step.lua", 1, "train.lua" }
   for word in FLAGS:gmatch "%S+" do
      words[#words + 1] = word
   end
   return json.decode(process.succeeded(process.dptlua(words, options)).stdout) --[[@as table]]
end

describe("a step of a small ResNet", function()
   local step
   setup(function()
      step = count_step "skip"
   end)

   it("makes these launches and copies, and neither allocates nor waits", function()
      local counts = {}
      for name, sums in pairs(step.events) do
         counts[name] = sums.count
      end
      assert.same({
         ["copy up"] = 1,
         ["copy within"] = 1, -- of the labels
         ["launch normalize_pixels"] = 1,
         ["launch cast"] = 5, -- three weights, the head's bias, and the loss's gradient
         ["launch convolution"] = 2 + 3,
         ["launch norm_moments"] = 2,
         ["launch norm_apply"] = 2,
         ["launch max_pool"] = 1,
         ["launch matmul"] = 3,
         ["launch score"] = 4,
         ["launch norm_backward_sums"] = 2,
         ["launch norm_backward"] = 2,
         ["launch max_pool_backward"] = 1,
         ["launch reduce"] = 2, -- the average, and the gradient of the head's bias
         -- Two gradients of parameters, those of the average and the loss, and two logged values.
         ["launch binary"] = 6,
         ["launch fill"] = 5,
         ["launch penalty"] = 3, -- the guard against NaN
         ["launch update"] = 1,
      }, counts)
   end)

   it("has the bytes that its shapes give", function()
      assert.equal(
         BF16 * (2 * (IMAGES + FIRST_WEIGHTS + LARGE) + 3 * (2 * SMALL + SECOND_WEIGHTS) + SMALL),
         step.events["launch convolution"].bytes,
         "where the second adds to the shortcut's gradient"
      )
      assert.equal(BF16 * (2 * LARGE + 3 * SMALL), step.events["launch norm_apply"].bytes)
   end)

   it("needs no fewer launches than its products, norms and pooling, and four more", function()
      assert.equal((2 + 3 + 3) + 2 * 4 + 2 + 4, step.least.launches)
   end)

   it("is the same when the kernels run", function()
      assert.same(step, count_step "run")
   end)
end)
