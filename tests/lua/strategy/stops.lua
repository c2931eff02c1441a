--- Stop rules, resuming, validation and callbacks, on one master and two workers.
local core = require "dptlua.core"
local dpt = require "dptlua"
local toy = require "strategy.toy"

local SAMPLES, BATCH = 41, 4
local train, valid = toy.data(SAMPLES), toy.data(16)

local function fit(case, options)
   options.train, options.valid, options.batch =
      train, options.valid or valid, options.batch or BATCH
   return toy.fit(case, options)
end

--- A metric that takes the given values, one in each epoch.
local function scripted(values)
   local epoch = 1
   local function on_epoch_begin(_, number)
      epoch = number
   end
   local function metric()
      return values[epoch] or 0
   end
   return { level = metric }, { on_epoch_begin = on_epoch_begin }
end

local function stop_by(case, rule, values)
   local metrics, clock = scripted(values)
   local model, seen = toy.model()
   local _, history =
      fit(case, { model = model, epochs = 50, metrics = metrics, callbacks = { clock, rule } })
   return { epochs = toy.gather(#history), batches = toy.gather(#seen) }
end

--- The batches of a run that is broken off twice, and its weights beside an unbroken one's.
local function resume(case)
   local whole, model, seen = toy.model(), nil, {}
   fit(case, { model = whole, epochs = 3 })
   local summary, history, folder
   for _, steps in ipairs { 2, 6, 1000 } do
      local own
      model, own = toy.model()
      summary, history, folder =
         fit(case, { model = model, epochs = 3, steps = steps, resume = folder })
      assert(summary.steps == steps or steps == 1000)
      table.move(own, 1, #own, #seen + 1, seen)
   end
   seen = toy.gather(seen)
   if toy.rank == 0 and case.synchronous then
      toy.check_coverage(toy.batches_of_workers(case, seen), SAMPLES, 3)
   end
   return {
      gap = toy.gap(toy.weights(whole), toy.weights(model)),
      steps = summary.steps,
      losses = { history[1].val_loss, history[3].val_loss },
   }
end

for _, name in ipairs { "Downpour", "EASGD", "GEM" } do
   for _, mode in ipairs { "asynchronous", "synchronous" } do
      local case =
         { name = name, synchronous = mode == "synchronous", sync_every = 2, momentum = 0.5 }
      local callbacks = dpt.callbacks
      toy.report(("stops %s %s"):format(mode, name), {
         stop_by(case, callbacks.TargetMetric "val_level,>,2.5", { 1, 2, 3 }),
         stop_by(case, callbacks.EarlyStopping "val_level,>,2", { 1, 3, 2, 2 }),
         stop_by(case, callbacks.EarlyStopping "val_level,~<,2", { 5, 1, 2, 3, 2, 2 }),
      })
      toy.report(("resumes %s %s"):format(mode, name), resume(case))
   end
end

do -- From a checkpoint of the middle of a run, as after a crash, and from one of all-reduce.
   local case = { name = "EASGD", synchronous = true }
   local saver = dpt.callbacks.Checkpoint { steps = 8, keep = 9 }
   local _, _, folder = fit(case, { epochs = 3, callbacks = { saver } })
   local model, seen = toy.model()
   local summary =
      fit(case, { model = model, epochs = 3, resume = folder .. "/checkpoints/step-00000008.h5" })
   toy.report("crash", { steps = summary.steps, batches = toy.gather(#seen) })

   local plain = { model = toy.model(), optimizer = select(2, toy.strategy(case)), train = train }
   plain.loss, plain.out, plain.quiet, plain.epochs, plain.batch, plain.steps =
      "mse", "plain", true, 3, 7, 9
   dpt.fit(plain)
   model, seen = toy.model()
   local _, history = fit(case, { model = model, epochs = 3, resume = "plain" })
   toy.report("from all-reduce", { epochs = #history, batches = toy.gather(#seen) })
end

do -- The fixture is this job's checkpoint after `steps = 4`.
   local case = { name = "GEM", synchronous = true, sync_every = 2, momentum = 0.5 }
   local fixture = os.getenv "DPTLUA_SOURCE" .. "/tests/fixtures/strategy_checkpoint_v1.h5"
   local whole, resumed, seen = toy.model(), toy.model()
   fit(case, { model = whole, epochs = 3 })
   fit(case, { model = resumed, epochs = 3, resume = fixture })
   toy.report(
      "fixture",
      { toy.gap(toy.weights(whole), toy.weights(resumed)), toy.gather(#seen)[1] }
   )
end

do -- Each validation batch takes a while, in which a master that serves makes updates.
   for _, in_background in ipairs { false, true } do
      local scored, at_epoch_end, steps_meanwhile, run = {}, {}, 0, nil
      local first_step, model
      model = toy.model(nil, function()
         core.sleep(run and in_background and steps_meanwhile == 0 and 0.2 or 0.01)
         if run and run.epoch then
            table.insert(scored, { run.epoch.number, toy.weights(model) })
            steps_meanwhile = math.max(steps_meanwhile, run:step() - first_step)
         end
      end)
      local watcher = {
         on_validation_begin = function(given)
            run, first_step = given, given:step()
         end,
         on_epoch_end = function(_, record)
            at_epoch_end[record.epoch] = toy.weights(model)
         end,
      }
      local case = { name = "Downpour", synchronous = true, background_validation = in_background }
      local summary, history =
         fit(case, { model = model, epochs = 3, valid = train, callbacks = { watcher } })
      local gap = 0
      for _, batch in ipairs(scored) do
         gap = math.max(gap, toy.gap(batch[2], at_epoch_end[batch[1]]))
      end
      toy.report(in_background and "background" or "foreground", {
         steps_meanwhile = steps_meanwhile,
         gap = gap,
         weights = toy.weights(model),
         steps = { summary.steps, history[1].step, history[2].step },
         losses = { history[1].val_loss, history[2].val_loss, history[2].loss },
      })
   end
end

do -- A callback sets the rate to nothing, which the workers must follow.
   local function on_epoch_end(run)
      run.optimizer.rate_factor = 0
   end
   local case = { name = "LocalSGD", synchronous = true }
   local _, history = fit(case, { epochs = 3, callbacks = { { on_epoch_end = on_epoch_end } } })
   toy.report("rate", { history[1].val_loss, history[2].val_loss, history[3].val_loss })
end

do -- One worker of two processes, beside all-reduce on those two.
   local nn = dpt.nn
   local function options(more)
      more.model = nn.Sequential {
         nn.Dense { 8, bias = false },
         nn.BatchNorm(),
         nn.Tanh(),
         nn.Dropout { 0.25 },
         nn.Dense { 1 },
      }
      more.optimizer = dpt.optim.Adam { lr = dpt.schedule.cosine { 0.02 } }
      more.train, more.batch, more.grad_accum_steps, more.epochs, more.seed = train, 6, 2, 3, 5
      more.loss, more.quiet, more.sync_bn = "mse", true, true
      return more
   end
   local function arrays(model)
      local flat = {}
      for index, entry in ipairs(model:state()) do
         flat[index] = entry.tensor:detach():reshape { -1 }
      end
      return dpt.concat(flat):totable()
   end
   local served = options { strategy = dpt.strategy.Downpour { processes = 2 }, out = "served" }
   local plain = options { out = "alone" }
   local summary = dpt.fit(served)
   local _ <close> = dpt.dist.split(toy.rank):enter()
   if toy.rank == 0 then
      local losses = { dpt.fit(plain).loss, summary.loss }
      toy.report(
         "one worker",
         { gap = toy.gap(arrays(plain.model), arrays(served.model)), losses = losses }
      )
   end
end
