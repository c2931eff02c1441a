--- A linear model and data that show which samples each rank has trained on, for scripts that run
--- many small jobs in one launch.
local core = require "dptlua.core"
local dpt = require "dptlua"
local json = require "dkjson"

local toy = { rank = dpt.dist.rank(), size = dpt.dist.size() }

toy.FIRST_WEIGHTS = { 0.25, -0.5, 0.125, 0.75 }
local ID_SCALE = 256

dpt.set_device(
   dpt.strategy.device {
      device = os.getenv "DPTLUA_TEST_DEVICE" or "cpu",
      master_gpu = os.getenv "MASTER_GPU" ~= nil,
   },
   { strict_f32 = true }
)

--- Its first input tells its number. All its values are exact in f32.
function toy.sample(id)
   local x = { id / ID_SCALE, id * 7 % 16 / 8 - 1, id * id % 13 / 8 - 0.75 }
   return { x = x, y = 2 * x[2] - x[3] + id % 3 / 4 }
end

function toy.tensors(first, last)
   local inputs, targets = {}, {}
   for id = first, last do
      table.insert(inputs, toy.sample(id).x)
      table.insert(targets, { toy.sample(id).y })
   end
   return dpt.tensor(inputs, { device = "cpu" }), dpt.tensor(targets, { device = "cpu" })
end

function toy.data(count)
   return dpt.data.from_tensors(toy.tensors(1, count))
end

--- Its buffer becomes the square of the rank that trains it.
local Linear = dpt.nn.module "Linear"

function Linear:build()
   self.weight =
      dpt.nn.parameter(dpt.tensor({ table.unpack(toy.FIRST_WEIGHTS, 1, 3) }):reshape { 3, 1 })
   self.bias = dpt.nn.parameter(dpt.tensor { toy.FIRST_WEIGHTS[4] })
   self.statistic = dpt.nn.buffer(dpt.zeros { 1 })
end

function Linear:forward(x)
   if self.training and core.share() then
      local ids = {}
      for index, row in ipairs(x:totable()) do
         ids[index] = math.tointeger(row[1] * ID_SCALE)
      end
      self.statistic:assign(toy.rank ^ 2)
      self.on_batch(ids)
   elseif not self.training then
      self.on_validation()
   end
   return x:matmul(self.weight) + self.bias
end

local function nothing() end

--- Also returns the list that will hold the numbers of the samples in each of this rank's batches.
function toy.model(on_batch, on_validation)
   local seen = {}
   local function note(ids)
      table.insert(seen, ids);
      (on_batch or nothing)()
   end
   return Linear { on_batch = note, on_validation = on_validation or nothing }, seen
end

function toy.weights(model)
   return dpt.concat({ model.weight:reshape { 3 }, model.bias }):totable()
end

--- The largest difference between two lists; NaN counts as a large one.
function toy.gap(a, b)
   local gap = 0
   for index, value in ipairs(a) do
      local own = math.abs(value - b[index])
      gap = math.max(gap, own == own and own or 1e9)
   end
   return gap
end

--- Returns the strategy and the run's optimizer.
function toy.strategy(case)
   local options = {
      masters = case.masters,
      processes = case.processes,
      synchronous = case.synchronous,
      sync_every = case.sync_every,
      background_validation = case.background_validation,
      monitor = case.monitor,
   }
   case.worker_lr = case.worker_lr or 0.125
   local sgd = dpt.optim.SGD { lr = case.worker_lr, momentum = case.momentum, nesterov = true }
   if case.name == "Downpour" then
      options.worker_optimizer = sgd
      return dpt.strategy.Downpour(options), dpt.optim.Adam { lr = case.lr or 0.05 }
   elseif case.name == "EASGD" then
      options.force = case.force
      return dpt.strategy.EASGD(options), sgd
   elseif case.name == "GEM" then
      options.lr, options.momentum, options.kappa =
         case.gem_lr or 0.25, case.gem_momentum, case.kappa
      return dpt.strategy.GEM(options), sgd
   end
   options.name = case.name
   function options.contact(worker)
      worker.weights:assign(worker:exchange(worker.weights))
   end
   function options.update(weights, mean)
      weights:assign(mean)
   end
   return dpt.strategy.Custom(options), sgd
end

local folders = 0

--- Trains quietly, in a new folder by default. Returns fit's results and the folder.
function toy.fit(case, options)
   folders = folders + 1
   local strategy, optimizer = toy.strategy(case)
   options.strategy, options.optimizer =
      options.strategy or strategy, options.optimizer or optimizer
   options.model, options.out = options.model or toy.model(), options.out or "run" .. folders
   options.loss, options.quiet, options.readers = options.loss or "mse", true, 1
   local summary, history = dpt.fit(options)
   return summary, history, options.out
end

--- Collective. On rank 0, the value of each rank, from 0.
function toy.gather(value)
   local values = { [0] = value }
   for rank = 1, toy.size - 1 do
      if toy.rank == rank then
         dpt.dist.send(value, 0, 1)
      end
      values[rank] = toy.rank == 0 and dpt.dist.receive(rank, 1)
   end
   return values
end

--- The samples of each worker's batches, over its processes.
function toy.batches_of_workers(case, seen_by_rank)
   local masters, workers = case.masters or 1, {}
   for rank = masters, toy.size - 1 do
      local number = (rank - masters) // (case.processes or 1) + 1
      workers[number] = workers[number] or {}
      for step, ids in ipairs(seen_by_rank[rank]) do
         local batch = workers[number][step] or {}
         workers[number][step] = table.move(ids, 1, #ids, #batch + 1, batch)
      end
   end
   return workers
end

--- Raises an error unless each sample is in exactly one batch of each epoch.
function toy.check_coverage(workers, samples, epochs)
   for epoch = 1, epochs do
      local uses, total = {}, 0
      for _, batches in ipairs(workers) do
         local steps = assert(math.tointeger(#batches / epochs), "the epochs differ in length")
         for step = (epoch - 1) * steps + 1, epoch * steps do
            for _, id in ipairs(batches[step]) do
               assert(not uses[id], "a sample is used twice in an epoch")
               uses[id], total = true, total + 1
            end
         end
      end
      assert(total == samples, ("an epoch has %d of %d samples"):format(total, samples))
   end
end

function toy.read_json(path)
   local file <close> = assert(io.open(path))
   return (assert(json.decode(file:read "a")))
end

--- Rank 0 prints a result, for `strategy.launch` to read.
function toy.report(name, result)
   if toy.rank == 0 then
      print(json.encode { name, result })
   end
end

return toy
