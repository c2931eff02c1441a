--- Samples a second of two workers under each way of training, at equal speeds and with one of them
--- slowed fourfold by sleeping. Rank 0 is the master, and idle under all-reduce.
---    mpirun -np 3 --oversubscribe --bind-to none dptlua bench/strategies.lua
local columns = require "dptlua.columns"
local core = require "dptlua.core"
local dpt = require "dptlua"

local dist = dpt.dist
local WARM_UP, SLOWDOWN = 10, 4

local args = dpt.cli("Compare all-reduce with masters and workers", {
   steps = { 100, help = "Of each worker, in each run" },
   batch = { 100, help = "Of each worker" },
   repeats = { 3, help = "Runs of each kind" },
   threads = 1,
}, { standard = { "steps", "batch", "threads", "out" } }):parse()
assert(dist.size() == 3, "this benchmark needs three ranks")
assert(args.steps >= 2 * SLOWDOWN * WARM_UP, "too few steps would be left after the warm-up")

local rank, clock_offset = dist.rank(), core.clock_offset()
local model_path = arg[0]:gsub("bench/strategies%.lua$", "examples/param_server/fashion_cnn.json")
local samples = 2 * args.steps * args.batch
local labels = (dpt.rand { samples } * 9):to "i32"
local images = (dpt.rand { samples, 28, 28, 1 } * 255):to "u8"
local data = dpt.data.from_tensors(images, labels, { num_classes = 10 })
local alone, workers = dist.split(rank), dist.split(math.min(rank, 1))

--- Trains for an epoch, and returns the moment at which each of this rank's steps had its loss.
local function train(options, pause)
   local moments = {}
   function options.loss(output, targets)
      core.sleep(pause)
      moments[#moments + 1] = core.clock() + clock_offset
      return dpt.losses.cross_entropy(output, targets)
   end
   options.model, options.train, options.no_checkpoint = dpt.load(model_path), data, true
   options.optimizer = options.optimizer or dpt.optim.Adam()
   options.batch, options.quiet = options.batch or args.batch, true
   options.out = ("%s/%d"):format(args.out or "runs/bench-strategies", rank)
   dpt.fit(options)
   return moments
end

--- A step without any communication, with both workers busy.
local function time_a_step()
   local _ <close> = alone:enter()
   local moments = rank > 0 and train({ steps = args.steps }, 0)
   return moments and (moments[#moments] - moments[WARM_UP]) / (#moments - WARM_UP) or 0
end

local function under(make, settings, lr)
   return function(pause)
      return train(
         { strategy = make(settings), optimizer = lr and dpt.optim.SGD { lr = lr } },
         pause
      )
   end
end

local function all_reduce(pause)
   local _ <close> = workers:enter()
   return rank > 0 and train({ batch = 2 * args.batch }, pause) or {}
end

local WAYS = {
   { "All-reduce", all_reduce },
   { "Downpour, synchronous", under(dpt.strategy.Downpour, { synchronous = true }) },
   { "Downpour", under(dpt.strategy.Downpour, {}) },
   { "EASGD, every 4 steps", under(dpt.strategy.EASGD, { sync_every = 4 }, 0.01) },
   { "GEM", under(dpt.strategy.GEM, {}, 0.01) },
}

--- On rank 0: samples a second from when both workers are warm until the first runs out of data.
local function rate_of(moments)
   if rank > 0 then
      dist.send(moments, 0)
      return 0
   end
   local both = { (dist.receive(1)), (dist.receive(2)) }
   local from = math.max(both[1][WARM_UP], both[2][WARM_UP])
   local to, steps = math.min(both[1][#both[1]], both[2][#both[2]]), 0
   for _, own in ipairs(both) do
      for _, moment in ipairs(own) do
         steps = steps + (moment > from and moment <= to and 1 or 0)
      end
   end
   assert(to > from, "a worker ended before the other was warm; give more --steps")
   return steps * args.batch / (to - from)
end

local function median(values)
   table.sort(values)
   return (values[(#values + 1) // 2] + values[#values // 2 + 1]) / 2
end

local step_seconds, even, uneven = {}, {}, {}
for repetition = 1, args.repeats do
   step_seconds[repetition] = dist.allreduce(time_a_step()) / 2
   local pause = rank == 2 and (SLOWDOWN - 1) * step_seconds[repetition] or 0
   for index, way in ipairs(WAYS) do
      even[index], uneven[index] = even[index] or {}, uneven[index] or {}
      table.insert(even[index], rate_of(way[2](0)))
      table.insert(uneven[index], rate_of(way[2](pause)))
   end
end

if rank == 0 then
   local rows = { { "Samples a second", "Equal", "Ratio", "One slowed", "Ratio", "Its range" } }
   for index, way in ipairs(WAYS) do
      local equal, slowed = median(even[index]), median(uneven[index])
      rows[index + 1] = {
         way[1],
         ("%.0f"):format(equal),
         ("%.2f"):format(equal / median(even[1])),
         ("%.0f"):format(slowed),
         ("%.2f"):format(slowed / median(uneven[1])),
         ("%.0f to %.0f"):format(uneven[index][1], uneven[index][args.repeats]),
      }
   end
   local text =
      "A step of %d samples takes %.1f ms, and the slow worker sleeps %d times that in each"
   print(text:format(args.batch, 1000 * median(step_seconds), SLOWDOWN - 1))
   print(columns(rows, 1))
end
