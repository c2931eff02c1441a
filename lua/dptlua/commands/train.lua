--- `dptlua train CONFIG.yaml`.
local config = require "dptlua.config"
local core = require "dptlua.core"
local dpt = require "dptlua"
local errors = require "dptlua.errors"
local make_optimizer = require "dptlua.config.optimizer"
local plan_data = require "dptlua.config.data"
local plan_model = require "dptlua.config.model"
local scores = require "dptlua.scores"
local yaml = require "dptlua.config.yaml"

--- A flag beats the file.
---@param job dpt.Config
---@param args dpt.Args
local function apply_flags(job, args)
   local training, shape = job.training, job.model.input_shape
   training.n_epochs = args.epochs or training.n_epochs
   training.grad_accum_steps = args.grad_accum_steps or training.grad_accum_steps
   training.batch_size = args.batch and args.batch / core.size() or training.batch_size
   training.batch_size = math.tointeger(training.batch_size) or training.batch_size
   job.data.path = args.data or job.data.path
   job.output_dir = args.out or job.output_dir
   if args.size and type(shape) == "table" and #shape == 3 then
      job.model.input_shape = { args.size, args.size, shape[3] }
   end
   if not args.threads and (job.device.intra_threads or 0) > 0 then
      core.set_threads(math.min(job.device.intra_threads, core.threads()))
   end
end

--- One output cannot tell more than two classes apart, but a job that only tries the machine out
--- may not care. Its labels are then taken as numbers.
---@param job dpt.Config
---@param train dpt.Dataset
---@return dpt.ScoreOptions
local function choose_scores(job, train)
   local scoring = { loss = job.training.loss, metrics = job.training.metrics }
   if job.model.n_classes ~= 1 or #train.classes <= 2 then
      return scoring
   elseif core.rank() == 0 then
      errors.warn("model.n_classes is 1, so it cannot learn the data's %d classes", #train.classes)
   end
   local function of_numbers(score)
      return function(output, labels)
         return score(output, labels:to "f32")
      end
   end
   local chosen = scores.read(job.path, scoring)
   for name, metric in pairs(chosen.metrics) do
      chosen.metrics[name] = of_numbers(metric)
   end
   return { loss = of_numbers(chosen.loss), metrics = chosen.metrics }
end

---@param run dpt.Run
local function print_best(run)
   local titles = { val_accuracy = "accuracy", val_top_5 = "top-5 accuracy" }
   titles.val_top_k_categorical_accuracy = titles.val_top_5
   for _, name in ipairs { "val_accuracy", "val_top_5", "val_top_k_categorical_accuracy" } do
      local best
      for _, record in ipairs(run.history) do
         best = record[name] and (not best or record[name] > best[name]) and record or best
      end
      if best then
         run:print(
            ("Best validation %s: %.4f, in epoch %d"):format(titles[name], best[name], best.epoch)
         )
      end
   end
end

---@param ... string
return function(...)
   local args, given = dpt.cli("Run a training job that is described in YAML", {
      set = { help = "Change a key, as in training.n_epochs=3; may be repeated", many = true },
      show_config = { false, help = "Print the job with its defaults, and train nothing" },
   }, { arguments = { "config" } }):parse { ... }
   local job = config.read(args.config, args.set)
   apply_flags(job, args)
   local optimizer, make_model, open_data =
      make_optimizer(job, given), plan_model(job), plan_data(job)
   scores.read(job.path .. ": training", job.training)
   if args.show_config then
      return core.rank() == 0 and print(yaml.encode(config.without(job, "path")))
   end
   local out = args.out or config.expand(job, "output_dir", job.output_dir)
   local train, valid = open_data(args)
   local model, scoring = make_model(train), choose_scores(job, train)
   dpt.fit {
      args = config.without(args, "lr", "lr_scaling", "set", "show_config"),
      config = config.without(job, "path", "device"),
      model = model,
      optimizer = optimizer,
      train = train,
      valid = valid,
      loss = scoring.loss,
      metrics = scoring.metrics,
      epochs = job.training.n_epochs,
      batch = args.batch or job.training.batch_size * core.size(),
      grad_accum_steps = job.training.grad_accum_steps,
      out = out,
      callbacks = { { on_train_end = print_best }, dpt.callbacks.Timing() },
   }
end
