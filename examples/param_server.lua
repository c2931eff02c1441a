-- Trains a Keras architecture, or the model that a Lua file returns, with masters and workers.
--
--    mpirun -np 3 ./dptlua examples/param_server.lua --mode easgd      a demo on Fashion-MNIST
--    mpirun -np 9 ./dptlua examples/param_server.lua MODEL.json TRAIN.list VALID.list
local dpt = require "dptlua"

local OPTIMIZERS = {}
for name, make in pairs(dpt.optim) do
   OPTIMIZERS[name:lower()] = make
end
local NAMES = { "sgd", "adam", "adamw", "adamax", "nadam", "rmsprop", "adagrad", "adadelta" }

local cli = dpt.cli("Train with masters and workers, on lists of HDF5 files", {
   mode = { "sgd", choices = { "sgd", "easgd", "gem" }, help = "sgd is Downpour" },
   masters = { 1, help = "The first ranks are masters" },
   processes = { 1, help = "Ranks in each worker" },
   synchronous = { false, help = "A master waits for its workers, and steps once for all" },
   sync_every = { 1, help = "A worker's batches between contacts with its master" },
   epochs = 1,
   lr = { help = "The rate of --optimizer" },
   batch_per_rank = 100,
   loss = "binary_crossentropy",
   optimizer = { "adam", choices = NAMES, help = "Downpour's master's, or a lone rank's" },
   worker_optimizer = { "sgd", choices = NAMES },
   worker_lr = { 1.0, help = "Optimizers other than SGD have their own default" },
   elastic_force = { 0.9, help = "EASGD's pull, which the workers share" },
   elastic_lr = { 1.0, help = "The workers' rate in EASGD" },
   elastic_momentum = { 0.0, help = "Their Nesterov momentum" },
   gem_lr = 0.01,
   gem_momentum = 0.9,
   gem_kappa = 2.0,
   features_name = "features",
   labels_name = "labels",
   early_stopping = { help = "A patience in epochs, or a rule: val_loss,<,4 or val_loss,~<,4" },
   target_metric = { help = "Stop once it is reached, as in val_acc,>,0.97" },
   trial_name = { "train", help = "Part of the history file's name" },
   restore = { help = "The same as --resume" },
   max_gpus = { -1, help = "The most to use on each host; -1 for all" },
   master_gpu = { false, help = "Masters use a GPU too" },
   monitor = { false, help = "Record each process's use of CPU, memory and GPU" },
   thread_validation = { false, help = "Keep serving the workers while validating" },
}, { arguments = { "[model]", "[train_list]", "[valid_list]" }, device = dpt.strategy.device })
local args, given = cli:parse()

if not args.model then
   dofile((arg[0]:gsub("%.lua$", "/demo.lua")))(args, given)
end

local shared = {
   masters = args.masters,
   processes = args.processes,
   synchronous = args.synchronous,
   sync_every = args.sync_every,
   background_validation = args.thread_validation,
   monitor = args.monitor,
   history = ("%s_%s_history.json"):format(args.model:match "([^/]-)%.?[^./]*$", args.trial_name),
}
local for_master = OPTIMIZERS[args.optimizer] { lr = args.lr }
local worker_options = { lr = args.worker_optimizer == "sgd" and args.worker_lr or given.worker_lr }
if args.mode == "easgd" then
   local momentum = args.elastic_momentum ~= 0 and args.elastic_momentum or nil
   worker_options = { lr = args.elastic_lr, momentum = momentum, nesterov = momentum and true }
end
local for_workers = OPTIMIZERS[args.worker_optimizer](worker_options)

local strategy
if args.mode == "easgd" then
   shared.force = args.elastic_force
   strategy = dpt.strategy.EASGD(shared)
elseif args.mode == "gem" then
   shared.lr, shared.momentum, shared.kappa = args.gem_lr, args.gem_momentum, args.gem_kappa
   strategy = dpt.strategy.GEM(shared)
else
   shared.worker_optimizer = for_workers
   strategy = dpt.strategy.Downpour(shared)
end

local callbacks = {}
table.insert(callbacks, args.early_stopping and dpt.callbacks.EarlyStopping(args.early_stopping))
table.insert(callbacks, args.target_metric and dpt.callbacks.TargetMetric(args.target_metric))

local model = (args.model:find "%.lua$" and dofile or dpt.load)(args.model)
if not (args.train_list or args.data or args.synthetic) then
   error("TRAIN_LIST is missing; give a model and its data, or nothing for the demo", 0)
end
local train, valid =
   dpt.data.open(args, { data = args.train_list, val_data = args.valid_list, cache_for = strategy })

if type(model) == "function" then
   model = model { input_shape = train:shape(), n_classes = #train.classes }
end

dpt.fit {
   args = args,
   model = model,
   train = train,
   valid = valid,
   loss = args.loss,
   optimizer = (args.mode == "sgd" or dpt.dist.size() == 1) and for_master or for_workers,
   strategy = strategy,
   callbacks = callbacks,
   resume = args.restore,
}
