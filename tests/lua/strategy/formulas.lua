--- Trains under each strategy with the messages in a fixed order, and reports how far the weights
--- are from the reference's.
local dpt = require "dptlua"
local reference = require "strategy.reference"
local toy = require "strategy.toy"

local SAMPLES, BATCH, EPOCHS, TURN_TAG = 37, 3, 2, 2

local ALGORITHMS = {
   { name = "Downpour", lr = 0.05 },
   { name = "EASGD", force = 0.75, momentum = 0.5 },
   { name = "GEM", gem_lr = 0.25, gem_momentum = 0.75, kappa = 1.5 },
   { name = "LocalSGD" },
}

local LAYOUTS = {
   [3] = {
      { masters = 1, processes = 1, sync_every = 1 },
      { masters = 1, processes = 1, sync_every = 4 },
   },
   [7] = {
      { masters = 3, processes = 2, sync_every = 1 },
      { masters = 3, processes = 1, sync_every = 3 },
   },
}

--- The workers in each update. They have unequal numbers of batches, so some leave early.
local function plan_rounds(case)
   local left, rounds, turns = {}, {}, {}
   for worker = 1, case.workers do
      local samples = (SAMPLES - worker) // case.workers + 1
      left[worker] = math.ceil(math.ceil(samples / BATCH) * EPOCHS / case.sync_every)
      for round = 1, left[worker] do
         rounds[round] = rounds[round] or {}
         table.insert(rounds[round], worker)
         table.insert(turns, { worker })
      end
   end
   math.randomseed(case.workers, case.sync_every)
   for index = #turns, 2, -1 do
      local other = math.random(index)
      turns[index], turns[other] = turns[other], turns[index]
   end
   return case.synchronous and rounds or turns
end

--- Makes a worker wait for its turn, which the one before hands on.
local function enforce(strategy, case, turns)
   local function rank_at(turn)
      return turns[turn] and case.masters + (turns[turn][1] - 1) * case.processes or toy.rank
   end
   local contact, turn = strategy.algorithm.contact, 0
   function strategy.algorithm.contact(worker)
      repeat
         turn = turn + 1
      until rank_at(turn) == toy.rank
      if rank_at(turn - 1) ~= toy.rank then
         dpt.dist.receive(rank_at(turn - 1), TURN_TAG)
      end
      contact(worker)
      if rank_at(turn + 1) ~= toy.rank then
         dpt.dist.send(true, rank_at(turn + 1), TURN_TAG)
      end
   end
end

--- The mean of the buffers of the ranks in an update.
local function expected_statistic(case, round)
   local sum = 0
   for _, worker in ipairs(round) do
      for process = 0, case.processes - 1 do
         sum = sum + (case.masters + (worker - 1) * case.processes + process) ^ 2
      end
   end
   return sum / #round / case.processes
end

local function compare(case)
   local rounds, model, seen = plan_rounds(case), toy.model()
   local strategy, optimizer = toy.strategy(case)
   if not case.synchronous then
      enforce(strategy, case, rounds)
   end
   local first_statistic
   local function on_step_end()
      first_statistic = first_statistic or model.statistic:item()
   end
   local summary, _, folder = toy.fit(case, {
      model = model,
      strategy = strategy,
      optimizer = optimizer,
      train = toy.data(SAMPLES),
      batch = BATCH,
      epochs = EPOCHS,
      callbacks = { { on_step_end = on_step_end } },
      no_checkpoint = true,
   })
   local seen_by_rank, weights = toy.gather(seen), toy.gather(toy.weights(model))
   if toy.rank > 0 then
      return nil
   end
   local batches = toy.batches_of_workers(case, seen_by_rank)
   toy.check_coverage(batches, SAMPLES, EPOCHS)
   for _, own in ipairs(batches) do
      for _, batch in ipairs(own) do
         for index, id in ipairs(batch) do
            batch[index] = toy.sample(id)
         end
      end
   end
   local expected, staleness = reference.train(case, toy.FIRST_WEIGHTS, batches, rounds)
   return {
      gap = math.max(toy.gap(expected, weights[0]), toy.gap(expected, weights[toy.size - 1])),
      moved = toy.gap(expected, toy.FIRST_WEIGHTS),
      steps = { #rounds, summary.steps },
      staleness = { staleness, toy.read_json(folder .. "/history.json").staleness_counts },
      statistic = {
         expected_statistic(case, rounds[1]) * #rounds[1] / case.workers,
         first_statistic,
      },
   }
end

for _, algorithm in ipairs(ALGORITHMS) do
   for _, mode in ipairs { "asynchronous", "synchronous" } do
      local results = {}
      for index, layout in ipairs(LAYOUTS[toy.size]) do
         local case = setmetatable({ synchronous = mode == "synchronous" }, { __index = algorithm })
         case.masters, case.processes, case.sync_every =
            layout.masters, layout.processes, layout.sync_every
         case.workers = (toy.size - case.masters) // case.processes
         results[index] = compare(case)
      end
      toy.report(mode .. " " .. algorithm.name, results)
   end
end
