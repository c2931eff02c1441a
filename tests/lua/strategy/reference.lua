--- Downpour, EASGD and GEM for a linear model under squared error, in plain double precision. It
--- uses nothing of dptlua's. The last weight is the bias.
local reference = {}

local function map(length, compute)
   local vector = {}
   for i = 1, length do
      vector[i] = compute(i)
   end
   return vector
end

local function copy(vector)
   return { table.unpack(vector) }
end

local function zeros(length)
   return map(length, function()
      return 0
   end)
end

local function gradient(weights, samples)
   local sums = zeros(#weights)
   for _, sample in ipairs(samples) do
      local miss = weights[#weights] - sample.y
      for i, x in ipairs(sample.x) do
         miss = miss + weights[i] * x
      end
      for i = 1, #weights do
         sums[i] = sums[i] + 2 * miss * (sample.x[i] or 1) / #samples
      end
   end
   return sums
end

--- SGD, with Nesterov's momentum.
local function descend(worker, samples, case)
   local momentum = case.momentum or 0
   for i, slope in ipairs(gradient(worker.x, samples)) do
      worker.velocity[i] = momentum * worker.velocity[i] + slope
      worker.x[i] = worker.x[i] - case.worker_lr * (slope + momentum * worker.velocity[i])
   end
end

local function adam(master, slopes, rate)
   master.steps = master.steps + 1
   local corrected = rate * math.sqrt(1 - 0.999 ^ master.steps) / (1 - 0.9 ^ master.steps)
   for i, slope in ipairs(slopes) do
      master.mean[i] = 0.9 * master.mean[i] + 0.1 * slope
      master.square[i] = 0.999 * master.square[i] + 0.001 * slope ^ 2
      master.theta[i] = master.theta[i]
         - corrected * master.mean[i] / (math.sqrt(master.square[i]) + 1e-7)
   end
end

--- Each takes the workers that the master answers together.
local ROUNDS = {}

function ROUNDS.Downpour(master, group, case)
   local mean = zeros(#master.theta)
   for _, worker in ipairs(group) do
      for i in ipairs(mean) do
         mean[i] = mean[i] + (worker.received[i] - worker.x[i]) / #group
      end
   end
   adam(master, mean, case.lr)
   for _, worker in ipairs(group) do
      worker.x = copy(master.theta)
   end
end

function ROUNDS.EASGD(master, group, case)
   local alpha, old = case.force / case.workers, copy(master.theta)
   for _, worker in ipairs(group) do
      for i, x in ipairs(worker.x) do
         worker.x[i] = x - alpha * (x - old[i])
         master.theta[i] = master.theta[i] + alpha * (x - old[i])
      end
   end
end

function ROUNDS.GEM(master, group, case)
   local theta = copy(master.theta)
   for _, worker in ipairs(group) do
      for i in ipairs(theta) do
         local g = -case.gem_lr * (worker.received[i] - worker.x[i])
         worker.m[i] = case.gem_momentum * worker.m[i] + g
         local delta = theta[i] - worker.s[i]
         local pi = (case.kappa * math.abs(worker.m[i]) - math.abs(delta)) / (math.abs(g) + 1e-12)
         local u = math.min(math.max(pi, 0), 5) * g
         worker.s[i], worker.x[i] = theta[i], theta[i] + u
         master.theta[i] = master.theta[i] + u / #group
      end
   end
end

function ROUNDS.LocalSGD(master, group)
   master.theta = zeros(#master.theta)
   for _, worker in ipairs(group) do
      for i, x in ipairs(worker.x) do
         master.theta[i] = master.theta[i] + x / #group
      end
   end
   for _, worker in ipairs(group) do
      worker.x = copy(master.theta)
   end
end

---@param case table the algorithm and its settings
---@param first number[] the weights at the start
---@param batches table[][] of each worker, in order: lists of samples
---@param rounds integer[][] the workers in each of the master's updates
---@return number[] weights of the master
---@return integer[] how many updates had each staleness, from 0
function reference.train(case, first, batches, rounds)
   local length, staleness = #first, {}
   local master = { theta = copy(first), mean = zeros(length), square = zeros(length), steps = 0 }
   local workers = map(case.workers, function()
      return {
         x = copy(first),
         s = copy(first),
         m = zeros(length),
         velocity = zeros(length),
         done = 0,
         clock = 0,
      }
   end)
   for clock, round in ipairs(rounds) do
      local group = {}
      for index, number in ipairs(round) do
         local worker = workers[number]
         group[index], worker.received = worker, copy(worker.x)
         for _ = 1, math.min(case.sync_every, #batches[number] - worker.done) do
            worker.done = worker.done + 1
            descend(worker, batches[number][worker.done], case)
         end
         for slot = #staleness + 1, clock - worker.clock do
            staleness[slot] = 0
         end
         staleness[clock - worker.clock] = staleness[clock - worker.clock] + 1
         worker.clock = clock
      end
      ROUNDS[case.name](master, group, case)
   end
   return master.theta, staleness
end

return reference
