--- Vision Transformers: their sizes, and their training against PyTorch's.
local checks = require "support.checks"
local dpt = require "dptlua"
local files = require "support.files"
local runs = require "support.runs"

local nn = dpt.nn
local FIXTURES = files.root .. "/tests/fixtures/pretrained/"
local expected = dpt.io.load(FIXTURES .. "expected.safetensors")

local function tiny(file)
   return dpt.load(FIXTURES .. file .. ".safetensors", { heads = 3, dropout = 0, quiet = true })
end

local function weights_of(model)
   return checks.flatten(model:parameters())
end

--- The number of parameters, from the shapes that the layers ask for and without making them.
local function count_at_384(design)
   local module, count = require "dptlua.nn.module", 0
   local core = require "dptlua.core"
   local draw, parameter = core.draw, module.parameter
   core.draw = core.placeholder
   function module.parameter(values)
      count = count + values:numel()
      return values:detach()
   end
   finally(function()
      core.draw, module.parameter = draw, parameter
   end)
   assert.same({ 1, 1000 }, dpt.models.vit(design):initialize { 1, 384, 384, 3 })
   core.draw, module.parameter = draw, parameter
   return count
end

describe("models.vit", function()
   local COUNTS = {
      B_16 = { 87450088, 86859496 },
      B_32 = { 88887784, 88297192 },
      L_16 = { 305765352, 304715752 },
      L_32 = { 307682280, 306632680 },
   }
   for variant, counts in pairs(COUNTS) do
      it(variant .. " has the published number of parameters", function()
         assert.equal(counts[1], count_at_384 { 1000, variant = variant, pre_logits = true })
         assert.equal(counts[2], count_at_384 { 1000, variant = variant })
      end)
   end

   it("gives f32 logits from bf16 images, and takes a batch with no rows", function()
      local model = tiny "timm"
      assert.equal("f32", model(expected.x:to "bf16"):dtype())
      assert.equal("bf16", select(2, model:activations(expected.x:to "bf16")).block2:dtype())
      local logits = model(dpt.zeros { 0, 8, 8, 3 })
      assert.same({ 0, 5 }, logits:shape())
      logits:sum():backward()
      assert.equal(0, model[1].weight.grad:abs():max():item())
   end)

   it("does not broadcast positions over tokens of another width", function()
      local positions = dpt.nn.PositionEmbedding()
      positions:initialize { 1, 2, 3 }
      checks.refuses(function()
         positions(dpt.zeros { 1, 2, 1 })
      end, "width of 1", "positions have 3")
   end)

   it("refuses sizes that do not fit", function()
      local cases = {
         { { 1, 9, 8, 3 }, "patch size of 4", "9 x 8" },
         { { 1, 12, 12, 3 }, "10 tokens", "positions for 5" },
         { { 1, 8, 8, 1 }, "1 channels", "expect 3" },
         { { 8, 8, 3 }, "must be images" },
      }
      for _, case in ipairs(cases) do
         checks.refuses(function()
            tiny "timm"(dpt.zeros(case[1]))
         end, table.unpack(case, 2))
      end
      checks.refuses(function()
         dpt.models.vit { 10, width = 64, heads = 5 }
      end, "heads (5) must divide width (64)")
      checks.refuses(function()
         nn.SelfAttention { 2 }(dpt.zeros { 2, 4 })
      end, "{batch, tokens, width}")
   end)
end)

describe("training a small ViT", function()
   local function sgd(lr)
      return dpt.optim.SGD { lr = lr or 0.1, momentum = 0.9, global_clipnorm = 1 }
   end

   it("makes PyTorch's five SGD steps, with accumulation and clipping", function()
      local model = tiny("timm"):train()
      local optimizer, losses = sgd():bind(model), {}
      for batch = 1, 10 do
         local first, last = 3 * batch - 2, 3 * batch
         require("dptlua.optim.accumulation").set(optimizer, 1 / 2, batch % 2 == 0)
         local logits = model(expected.train_x:slice(1, first, last))
         local loss = dpt.losses.cross_entropy(logits, expected.train_y:slice(1, first, last))
         loss:backward()
         optimizer:step()
         losses[batch] = loss:item()
      end
      checks.near(expected.train_losses, losses, 1e-5)
      checks.near(weights_of(tiny "trained"), weights_of(model), 1e-5)
      assert.is_true(checks.compare(weights_of(tiny "timm"), weights_of(model)) > 0.01)
   end)

   local function fit(settings, lr)
      dpt.seed(3)
      local x = dpt.randn { 160, 8, 8, 3 }
      local y = x:reshape({ 160, -1 }):slice(2, 1, 5):argmax(2)
      settings.model, settings.optimizer = tiny "timm", sgd(lr)
      settings.train = dpt.data.from_tensors(x, y)
      settings.out, settings.quiet, settings.no_checkpoint = files.temp_folder(), true, true
      dpt.fit(settings)
      return weights_of(settings.model), runs.of_steps(settings.out, "loss")
   end

   it("is the same with 4 batches of 8 as with one of 32", function()
      local whole, whole_losses = fit { batch = 32 }
      local parts, part_losses = fit { batch = 8, grad_accum_steps = 4 }
      assert.equal(5, #whole_losses)
      checks.near(whole_losses, part_losses, 1e-5)
      checks.near(whole, parts, 1e-5)
   end)

   -- At a rate of 0.1, forty steps magnify any rounding, even of the input alone, twentyfold.
   it("follows f32's losses in bf16", function()
      local _, wide = fit({ batch = 32, epochs = 8 }, 0.02)
      local _, narrow = fit({ batch = 32, epochs = 8, dtype = "bf16" }, 0.02)
      assert.is_true(wide[#wide] < 0.8 * wide[1])
      assert.are_not.same(wide, narrow)
      checks.near(wide, narrow, 0.015)
   end)
end)
