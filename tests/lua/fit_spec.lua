--- dpt.fit, dpt.evaluate, dpt.predict and the callbacks.
local checks = require "support.checks"
local dpt = require "dptlua"
local files = require "support.files"
local process = require "support.process"
local resumable = require "support.resumable"
local runs = require "support.runs"
local nn, callbacks = dpt.nn, dpt.callbacks

dpt.seed(5)
local X = dpt.randn { 50, 4 }
local LABELS = X:slice(2, 1, 3):argmax(-1)
local DATA = dpt.data.from_tensors(X, LABELS)

local function fit(given)
   dpt.seed(1)
   given.model = given.model or nn.Sequential { nn.Dense { 3, l2 = given.l2 } }
   given.optimizer, given.l2 = given.optimizer or dpt.optim.SGD { lr = 0.5 }, nil
   given.train, given.batch, given.quiet = given.train or DATA, given.batch or 10, true
   given.out = files.temp_folder()
   return dpt.fit(given)
end

--- A callback that gives each epoch a `score`.
local function scoring(scores)
   return {
      on_epoch_end = function(_, metrics)
         metrics.score = scores[metrics.epoch]
      end,
   }
end

local function field(history, name)
   local values = {}
   for epoch, record in ipairs(history) do
      values[epoch] = record[name]
   end
   return values
end

describe("dpt.fit", function()
   it("learns, and writes the run's whole folder", function()
      local given = {
         epochs = 20,
         valid = DATA,
         metrics = {
            "acc",
            "top_2",
            one = function()
               return 1
            end,
         },
      }
      local summary, history = fit(given)
      assert.is_true(summary.val_accuracy > 0.9 and summary.val_top_2 == 1)
      assert.same({ 100, 20, 1, 1 }, { summary.steps, #history, summary.one, summary.val_one })
      local names = table.concat(files.list(given.out), " "):gsub("tfevents%S*", "tfevents")
      assert.equal(
         ".lock checkpoints config.json events.out.tfevents "
            .. "history.npz metrics.jsonl model.h5 out.log report.html summary.json",
         names
      )
      checks.near(field(history, "val_loss"), dpt.io.load(given.out .. "/history.npz").val_loss)
      assert.matches("Epoch 20/20", files.read(given.out .. "/out.log"))
   end)

   it("makes the updates of a large batch by accumulating small ones", function()
      local function clipping()
         return dpt.optim.SGD { lr = 0.5, global_clipnorm = 0.3 }
      end
      local large = { epochs = 2, batch = 21, l2 = 0.1, optimizer = clipping() }
      local small =
         { epochs = 2, batch = 7, grad_accum_steps = 3, l2 = 0.1, optimizer = clipping() }
      assert.equal(fit(large).steps, fit(small).steps)
      checks.near(large.model:parameters(), small.model:parameters())
      checks.near(runs.of_steps(large.out, "loss"), runs.of_steps(small.out, "loss"))
   end)

   it("adds the penalty to the loss, in validation too", function()
      local given = { l2 = 0.5, valid = DATA, optimizer = dpt.optim.SGD { lr = 0 } }
      local summary = fit(given)
      local weight = given.model[1].weight
      local expected = dpt.losses.cross_entropy(given.model(X), LABELS)
         + (weight * weight):sum() * 0.5
      checks.near({ expected, expected }, { summary.loss, summary.val_loss }, 1e-5)
   end)

   it("weighs classes in training alone", function()
      local loss = { "cross_entropy", class_weights = { 2, 2, 2 } }
      local summary = fit { loss = loss, valid = DATA, optimizer = dpt.optim.SGD { lr = 0 } }
      assert.near(2 * summary.val_loss, summary.loss, 1e-5)
   end)

   it("fits numbers, from several inputs", function()
      local Sum = nn.module "Sum"
      function Sum:forward(inputs)
         return self.left(inputs[1]) + self.right(inputs[2])
      end
      local train = dpt.data.from_tensors({ X:slice(2, 1, 1), X:slice(2, 2, 4) }, X:sum(2))
      local model = Sum { left = nn.Dense { 1 }, right = nn.Dense { 1 } }
      local summary = fit {
         model = model,
         train = train,
         valid = train,
         loss = "mse",
         epochs = 20,
         optimizer = dpt.optim.SGD { lr = 0.1 },
      }
      assert.is_true(summary.val_loss < 1e-6)
      assert.is_nil(summary.accuracy)
   end)

   it("leaves the model with its classes, preprocessing and loss", function()
      local data = dpt.data.from_tensors(X, X:sum(2)):map { dpt.transforms.scale(0.5) }
      local given = { model = nn.Dense { 1 }, train = data, valid = data, loss = "mse" }
      assert.near(fit(given).val_loss, dpt.evaluate(given.model, data).loss, 1e-6)
      given.model:save(given.out .. "/mine.h5")
      assert.same(data:preprocessing(), dpt.load(given.out .. "/mine.h5").preprocessing)
   end)

   it("scores probabilities as such, and so does a metric of what predict gives", function()
      local labels = X:slice(2, 1, 1):gt(0)
      local data = dpt.data.from_tensors(X, labels)
      local model = nn.Sequential { nn.Dense { 1 }, nn.Sigmoid() }
      local summary =
         fit { model = model, train = data, valid = data, loss = "binary_crossentropy", epochs = 9 }
      assert.is_true(summary.val_accuracy > 0.9)
      checks.near(
         { summary.val_accuracy },
         { dpt.metrics.accuracy(dpt.predict(model, data), labels) }
      )
      local Bare = nn.module "Bare"
      function Bare.forward(_, x)
         return model[1](x):sigmoid()
      end
      local loss = { "binary_cross_entropy", probabilities = true }
      assert.equal(summary.val_accuracy, dpt.evaluate(Bare(), data, { loss = loss }).accuracy)
   end)

   it("refuses to do nothing in the folder of the run before it", function()
      local given = {}
      fit(given)
      checks.refuses(function()
         dpt.fit(given)
      end, "nothing to do")
   end)

   it("refuses a slip before it trains", function()
      for complaint, given in pairs {
         ['did you mean "epochs"'] = { epoch = 2 },
         ['did you mean "cross_entropy"'] = { loss = "crossentropy" },
         ['did you mean "accuracy"'] = { metrics = { "acuracy" } },
         ['did you mean "on_epoch_end"'] = { callbacks = { { on_epoch_ends = print } } },
         ["use binary_cross_entropy or mse"] = { model = nn.Dense { 1 } },
         ['did you mean "label_smoothing"'] = {
            loss = { "cross_entropy", label_smothing = 0.1 },
            dry_run = true,
         },
         ["dense: "] = { valid = dpt.data.from_tensors(X:slice(2, 2), LABELS), dry_run = true },
         ["a checkpoint cannot hold state.f"] = { callbacks = { { state = { f = print } } } },
      } do
         checks.refuses(function()
            fit(given)
         end, complaint)
      end
   end)
end)

describe("dpt.evaluate and dpt.predict", function()
   local model = nn.Sequential { nn.Dropout { 0.5 }, nn.Dense { 3 } }
   local expected = dpt.no_grad(model:eval(), X)

   it("score and run each sample once, without dropout, and leave the model training", function()
      local results = dpt.evaluate(model:train(), DATA, { batch = 7 })
      checks.near(
         { dpt.losses.cross_entropy(expected, LABELS), dpt.metrics.accuracy(expected, LABELS), 50 },
         { results.loss, results.accuracy, results.count }
      )
      checks.near(expected, dpt.predict(model, DATA, { batch = 7 }))
      checks.near(expected, dpt.predict(model, X, { batch = 7 }))
      assert.is_true(model[1].training)
   end)

   it("give the same on 1 to 4 ranks, for 101 samples and for 2", function()
      local script = [[
         local dpt = require "dptlua"
         local x, model = dpt.randn { 101, 4 }, dpt.nn.Dense { 3 }
         local all = dpt.data.from_tensors(x, x:slice(2, 1, 3):argmax(-1))
         for _, data in ipairs { all, all:subset(2) } do
            local results, outputs = dpt.evaluate(model, data), dpt.predict(model, data)
            if dpt.dist.rank() == dpt.dist.size() - 1 then
               print(results.count, results.accuracy, table.concat(outputs:argmax(-1):totable()))
            end
         end]]
      local alone = process.succeeded(process.script(script)).stdout
      assert.matches("^101\t.*\n2\t", alone)
      for ranks = 2, 4 do
         assert.equal(
            alone,
            (process.succeeded(process.script(script, {}, { ranks = ranks })).stdout:gsub("\r", ""))
         )
      end
   end)
end)

describe("a callback", function()
   it("of the user's hears of everything in order", function()
      local heard, callback = {}, {}
      for event in
         (
            "train_begin epoch_begin step_end validation_begin "
            .. "validation_end epoch_end train_end"
         ):gmatch "%S+"
      do
         callback["on_" .. event] = function(run)
            heard[#heard + 1] = event .. run:step()
         end
      end
      fit { batch = 25, valid = DATA, callbacks = { callback } }
      assert.equal(
         "train_begin0 epoch_begin0 step_end1 step_end2 "
            .. "validation_begin2 validation_end2 epoch_end2 train_end2",
         table.concat(heard, " ")
      )
   end)

   it("stops early once its patience is spent, and can restore the best weights", function()
      local stop = callbacks.EarlyStopping {
         "score",
         mode = "max",
         patience = 2,
         min_delta = 0.5,
         restore_best = true,
      }
      local given, best =
         { epochs = 9, callbacks = { scoring { 1, 0, 3, 3.25, 2, 9 }, stop } }, { epochs = 3 }
      local summary = fit(given)
      fit(best)
      assert.same({ 5, 3 }, { summary.epochs, summary.restored_epoch })
      assert.same(
         checks.flatten(best.model:parameters()),
         checks.flatten(dpt.load(given.out .. "/model.h5"):parameters())
      )
   end)

   it("takes means only over the epochs after initial_epoch", function()
      local stop = callbacks.EarlyStopping "score,~>,2"
      local level = scoring { 1, 1, 1, 1, 1, 1, 1, 1, 1 }
      assert.equal(7, fit({ epochs = 9, initial_epoch = 3, callbacks = { level, stop } }).epochs)
   end)

   it("monitors a metric that another has added as a tensor, and names one of text", function()
      local scores = { dpt.tensor(1), dpt.tensor { 3 }, dpt.tensor(2), dpt.tensor(9) }
      for epochs, stop in pairs {
         [2] = callbacks.TargetMetric "score,>,2.5",
         [3] = callbacks.EarlyStopping "score,>,1",
      } do
         assert.equal(epochs, fit({ epochs = 4, callbacks = { scoring(scores), stop } }).epochs)
         checks.refuses(function()
            fit { callbacks = { scoring { "high" }, stop } }
         end, '"score" must be a number')
      end
   end)

   it("cannot add a value without a name to an epoch's record", function()
      local function on_epoch_end(_, metrics)
         table.insert(metrics, 0.5)
      end
      checks.refuses(function()
         fit { callbacks = { { on_epoch_end = on_epoch_end } } }
      end, "takes numbers by name")
   end)

   it("stops at a target", function()
      local _, history = fit {
         epochs = 50,
         valid = DATA,
         callbacks = { callbacks.TargetMetric { "val_acc", above = 0.9 } },
      }
      assert.is_true(
         history[#history].val_accuracy > 0.9 and history[#history - 1].val_accuracy <= 0.9
      )
   end)

   it("lowers the rate on a plateau, with a cooldown and a floor", function()
      local plateau = callbacks.ReduceOnPlateau {
         "score",
         mode = "min",
         patience = 1,
         cooldown = 2,
         factor = 0.5,
         min_lr = 0.1,
      }
      local _, history =
         fit { epochs = 9, callbacks = { scoring { 2, 1, 1, 1, 1, 1, 1, 1, 1 }, plateau } }
      checks.near({ 0.5, 0.5, 0.5, 0.25, 0.25, 0.125, 0.125, 0.1, 0.1 }, field(history, "lr"))
   end)

   it("checkpoints by steps or minutes, and keeps the last few and the best", function()
      local given =
         { epochs = 2, valid = DATA, callbacks = { callbacks.Checkpoint { steps = 4, keep = 3 } } }
      fit(given)
      assert.same(
         { "best.h5", "step-00000005.h5", "step-00000008.h5", "step-00000010.h5" },
         files.list(given.out .. "/checkpoints")
      )
      given = { callbacks = { callbacks.Checkpoint { minutes = 1e-12, keep = 9 } } }
      fit(given)
      assert.is_true(#files.list(given.out .. "/checkpoints") >= 4)
   end)

   it("keeps as the best checkpoint that of the metric which it is given", function()
      local saver = callbacks.Checkpoint { "score", mode = "max", keep = 3 }
      local given = { epochs = 3, callbacks = { scoring { 1, 3, 2 }, saver } }
      fit(given)
      local folder = given.out .. "/checkpoints/"
      assert.is_true(files.read(folder .. "best.h5") == files.read(folder .. "step-00000010.h5"))
   end)

   it("times the epochs", function()
      local summary, history = fit { epochs = 2, callbacks = { callbacks.Timing() } }
      assert.near(
         (history[1].epoch_seconds + history[2].epoch_seconds) / 2,
         summary.mean_epoch_seconds,
         1e-12
      )
   end)

   it("refuses before training a metric that no epoch will have", function()
      local given = { callbacks = { callbacks.EarlyStopping() } }
      checks.refuses(function()
         fit(given)
      end, 'no metric "val_loss"', "accuracy, epoch")
      assert.is_false(files.exists(given.out .. "/metrics.jsonl"))
   end)

   it("saves an epoch's work if no callback has added the metric that another needs", function()
      local given = { callbacks = { { on_epoch_end = function() end }, callbacks.EarlyStopping() } }
      checks.refuses(function()
         fit(given)
      end, 'no metric "val_loss"', "accuracy, epoch")
      assert.same({ "step-00000005.h5" }, files.list(given.out .. "/checkpoints"))
   end)

   it("stops every rank at the same step, on a metric of all their samples", function()
      local script = [[
         local dpt = require "dptlua"
         local labels = dpt.tensor({ 0, 0, 0, 1, 1, 1 }, { dtype = "i32" })
         local data, scale = dpt.data.from_tensors(dpt.ones { 6, 1 }, labels), 0
         local summary = dpt.fit {
            model = dpt.nn.Dense { 2 }, optimizer = dpt.optim.SGD(), train = data, valid = data,
            epochs = 9,
            metrics = { rising = function(_, y) return y:mean() * scale end }, quiet = true,
            callbacks = {
               { on_epoch_begin = function(_, epoch) scale = epoch end },
               dpt.callbacks.TargetMetric { "val_rising", above = 1.75 },
            },
         }
         print("epochs " .. summary.epochs)]]
      assert.equal(
         2,
         process.count(
            process.succeeded(process.script(script, {}, { ranks = 2 })).stdout,
            "epochs 4"
         )
      )
   end)
end)

describe("the flag", function()
   it("--dry-run prints shapes, parameters, FLOPs and memory, and makes no folder", function()
      local out, result = resumable.run(files.temp_folder() .. "/out", "--dry-run")
      for _, text in ipairs {
         "{5, 6, 6, 4}",
         "71 parameters",
         "A step takes 26.3 kFLOP",
         "memory peaks at about",
      } do
         assert.matches(text, result.stdout, 1, true)
      end
      assert.is_false(files.exists(out))
   end)

   it("--dry-run fails for a step that would not fit into memory", function()
      local result = process.dptlua {
         files.root .. "/examples/resnet34.lua",
         "--synthetic",
         "--size",
         256,
         "--batch",
         30000,
         "--dry-run",
      }
      assert.equal(1, result.status)
      assert.matches("--grad-accum-steps", result.stderr, 1, true)
   end)

   it(
      "--profile prints a table by op, and traces ops, readers and collectives of all ranks",
      function()
         local out, result = resumable.run(nil, "--profile 2,3", { ranks = 2 })
         assert.matches("conv2d", result.stdout)
         local seen = {}
         for _, event in ipairs(runs.json(out, "trace").traceEvents) do
            seen[("%s %s"):format(event.pid, event.cat)] = true
         end
         for _, wanted in ipairs { "0 forward", "1 backward", "1 data", "1 collective" } do
            assert.is_true(seen[wanted], wanted)
         end
      end
   )

   it("--interactive opens the REPL with the model and the history", function()
      local _, result = resumable.run(
         nil,
         "--interactive --quiet",
         { stdin = "#history, model:count_parameters()\n" }
      )
      assert.matches("^3%s+71%s+63\n$", result.stdout)
   end)
end)
