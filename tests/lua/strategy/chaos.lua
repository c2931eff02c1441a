--- Seeded runs with random layouts, delays and files. Each must end, and use each sample once in
--- each epoch unless it is stopped.
local core = require "dptlua.core"
local dpt = require "dptlua"
local toy = require "strategy.toy"

local RUNS = 50
local NAMES = { "Downpour", "EASGD", "GEM" }

--- Masters and processes, for seven ranks.
local LAYOUTS = { { 1, 1 }, { 1, 2 }, { 1, 3 }, { 2, 1 }, { 3, 1 }, { 3, 2 }, { 4, 1 } }

--- One to five files, of 1 to 12 samples each but the first, which has enough for all workers.
local function write_files(seed)
   local lines, samples = {}, 0
   for index = 1, math.random(5) do
      local count = math.random(12) + (index == 1 and 5 or 0)
      lines[index] = ("data-%d-%d.h5"):format(seed, index)
      if toy.rank == 0 then
         local features, labels = toy.tensors(samples + 1, samples + count)
         dpt.io.save(lines[index], { features = features, labels = labels })
      end
      samples = samples + count
   end
   if toy.rank == 0 then
      assert(assert(io.open("data.list", "w")):write(table.concat(lines, "\n"))):close()
   end
   return dpt.data.open "data.list", samples
end

--- Some ranks are always slow, and the others now and then.
local function delay_of(seed)
   local is_slow = (seed + toy.rank) % 4 == 0
   return function()
      if is_slow or math.random(8) == 1 then
         core.sleep(math.random() * 0.004)
      end
   end
end

local whole, stopped = 0, 0
for seed = 1, RUNS do
   math.randomseed(seed)
   local layout, train, samples = LAYOUTS[seed % #LAYOUTS + 1], write_files(seed)
   local case = {
      name = NAMES[math.random(#NAMES)],
      masters = layout[1],
      processes = layout[2],
      synchronous = math.random(2) == 1,
      sync_every = math.random(3) == 1 and math.random(9) or 1,
      background_validation = math.random(2) == 1,
   }
   local epochs, ending, last_step = math.random(3), math.random(9), math.random(4)
   local delay = delay_of(seed)
   local model, seen = toy.model(delay, delay)
   local function on_step_end(run, step)
      delay()
      if ending == 1 and step == last_step then
         run:stop()
      end
   end
   local options = {
      model = model,
      train = train,
      valid = toy.data(9),
      epochs = epochs,
      batch = math.random(5),
      steps = ending == 2 and last_step or nil,
      callbacks = {
         { on_step_end = on_step_end },
         ending == 3 and dpt.callbacks.TargetMetric "loss,>,0" or nil,
      },
      no_checkpoint = seed % 5 > 0,
   }
   math.randomseed(seed, toy.rank + 1)
   local _, history = toy.fit(case, options)
   seen = toy.gather(seen)
   if ending <= 3 then
      stopped = stopped + 1
   elseif toy.rank == 0 then
      assert(#history == epochs, "an epoch is missing")
      toy.check_coverage(toy.batches_of_workers(case, seen), samples, epochs)
      whole = whole + 1
   end
end
toy.report("runs", { whole = whole, stopped = stopped })
