--- A job in which all that a checkpoint holds matters: order, augmentation, dropout, statistics,
--- moments, a warm-up, a decay, and the state of callbacks. An epoch has 7 batches.
local core = require "dptlua.core"
local dpt = require "dptlua"
local nn, T = dpt.nn, dpt.transforms

local args = dpt.cli("A job to stop and resume", {
   epochs = 3,
   batch = 5,
   width = 4,
   optimizer = "Adam",
   patience = 100,
   die_at = { -1, help = "Kill the process after this batch of the process" },
   signal = { help = "Send this signal" },
   command = { help = "Or run this command" },
   signal_at = -1,
   signal_rank = 0,
   signal_launcher = { false, help = "Send it to mpirun, and wait until it has been passed on" },
}):parse()

local data = dpt.data.open(args)
local train = data:map { T.random_crop(8, { padding = 1 }), T.flip(), T.normalize(128, 64) }
local model = nn.Sequential {
   nn.Conv2d { args.width, l2 = 1e-3 },
   nn.BatchNorm { momentum = 0.5, sync = true },
   nn.ReLU(),
   nn.GlobalAvgPool(),
   nn.Dropout { 0.25 },
   nn.Dense { 3 },
}

local tally = { state = { noise = 0 } }
function tally.on_epoch_end(_, metrics)
   tally.state.noise = tally.state.noise + dpt.rand({}):item()
   metrics.noise = tally.state.noise
   metrics.worsening = math.abs(metrics.epoch - 1.25)
end

local batches = -1 -- fit tries the metrics once before it starts
local function fingerprint(_, labels)
   batches = batches + 1
   if batches == args.die_at then
      os.execute "kill -KILL $PPID"
   elseif batches == args.signal_at and dpt.dist.rank() == args.signal_rank then
      local launcher = "$(cut -d ' ' -f 4 /proc/$PPID/stat)"
      local target = args.signal_launcher and launcher or "$PPID"
      local command = args.command or ("kill -%s %s"):format(args.signal, target)
      io.popen(command):close() -- os.execute ignores SIGINT
      while args.signal_launcher and not core.caught_signal() do
         core.sleep(0.01)
      end
   end
   return labels:mean()
end

local decay = dpt.schedule.steps { 0.05, epochs = { 2 } }
dpt.fit {
   args = args,
   model = model,
   train = train,
   valid = data:map { T.normalize(128, 64) },
   optimizer = dpt.optim[args.optimizer] { lr = dpt.schedule.warmup { decay, steps = 3 } },
   metrics = { "accuracy", label = fingerprint },
   callbacks = {
      tally,
      dpt.callbacks.ReduceOnPlateau { "worsening", mode = "min", patience = 1, factor = 0.5 },
      dpt.callbacks.EarlyStopping { "worsening", mode = "min", patience = args.patience },
      dpt.callbacks.Checkpoint { monitor = "worsening", mode = "min" },
   },
}
