--- Models that other people saved with Keras. DPTLUA_CORPUS names their folder.
local checks = require "support.checks"
local dpt = require "dptlua"
local files = require "support.files"
local json = require "dkjson"
local process = require "support.process"

local corpus = os.getenv "DPTLUA_CORPUS"

describe("real Keras models", function()
   if not corpus then
      pending "set DPTLUA_CORPUS"
      return
   end
   local resnet, small = corpus .. "/keras/resnet8", corpus .. "/keras/small/"

   it("give Keras's outputs", function()
      local expected = dpt.io.load(resnet .. "/expected.npz")
      checks.near(expected.output, dpt.predict(dpt.load(resnet), expected.input), 1e-4)
      local parts =
         dpt.load(resnet .. "/architecture.json", { weights = resnet .. "/pretrainedResnet.h5" })
      checks.near(expected.output, dpt.predict(parts, expected.input), 1e-4)

      local x = dpt.io.load(small .. "cnn_batch_norm_input.npy")
      local y = dpt.io.load(small .. "cnn_batch_norm_predictions.npy")
      checks.near(y, dpt.load(small .. "cnn_batch_norm.h5")(x), 1e-5)
   end)

   it("have as many parameters as Keras counts", function()
      local counts = {}
      for _, name in ipairs(files.list(small)) do
         counts[name] = not name:find "%.npy$" and dpt.load(small .. name):count_parameters() or nil
      end
      assert.same({
         ["cnn_batch_norm.h5"] = 79,
         ["conv2d_tensorflow_2.h5"] = 276,
         ["keras2_mnist_cnn_no_bias_tf_config.json"] = 600608,
         ["mnist_cnn_tf_keras_2_config.json"] = 1199882,
         ["mnist_cnn_th_keras_2_config.json"] = 1199882,
         ["mnist_mlp_tf_keras_2_config.json"] = 669706,
         ["model_2_2_2.json"] = 669706,
         ["model_2_2_4.json"] = 669706,
         ["simple_add_tf_keras_2.json"] = 436,
      }, counts)
   end)

   it("score as in Keras on CIFAR-10", function()
      local cwd =
         process.succeeded(process.run { "tar", "xzf", corpus .. "/cifar10-jpeg/test.tar.gz" }).cwd
      local command = { "eval", resnet, "--data", "test", "--quiet" }
      local results = json.decode(
         process.succeeded(process.dptlua(command, { cwd = cwd, timeout = 600 })).stdout
      )
      assert.equal(10000, results.count)
      assert.near(7548, results.accuracy * results.count, 5)
   end)
end)
