-- Fine-tunes a Vision Transformer, or trains one from scratch.
--
--    ./dptlua examples/vit.lua                    a small one from scratch, on Fashion-MNIST
--    mpirun ./dptlua examples/vit.lua --data DIR  ViT-B_16 at 384 px, from ImageNet-21k's weights
--
-- DIR may hold TFRecord shards, as train/train-* and validation/validation-*, or any other data.
local dpt = require "dptlua"
local T, schedule, optim = dpt.transforms, dpt.schedule, dpt.optim

local MODELS = {
   B_16 = { patch = 16, width = 768, depth = 12, hub = "google/vit-base-patch16-224-in21k" },
   B_32 = { patch = 32, width = 768, depth = 12, hub = "google/vit-base-patch32-224-in21k" },
   L_16 = { patch = 16, width = 1024, depth = 24, hub = "google/vit-large-patch16-224-in21k" },
   L_32 = { patch = 32, width = 1024, depth = 24, hub = "google/vit-large-patch32-224-in21k" },
   mini = { patch = 4, width = 64, depth = 4, heads = 2 },
}
local SCHEDULES = { "WarmupCosine", "linear", "exp", "steps", "constant" }

local args, given = dpt.cli("Train a Vision Transformer", {
   model = { "ViT-B_16", help = "ViT-B_16, ViT-B_32, ViT-L_16, ViT-L_32 or ViT-mini" },
   weights = { help = "A file, a folder, hf:NAME or none (default: ImageNet-21k's)" },
   weights_path = { help = "Where downloads are kept (default: Hugging Face's cache)" },
   dropout = 0.1,
   recompute = { false, help = "Keep only each block's input for backward" },
   size = 384,
   batch = 32,
   grad_accum_steps = 8,
   epochs = 10,
   optimizer = { "sgd", choices = { "sgd", "adam", "rmsprop" } },
   lr = { 0.06, aliases = { "initial_lr" } },
   lr_sched = { "WarmupCosine", choices = SCHEDULES },
   final_lr = { 1e-5, help = "Where linear and exp end" },
   warmup_steps = { 4000, help = "Batches over which WarmupCosine rises" },
   steps_per_epoch = { 0, help = "The most batches in an epoch; 0 for all" },
   validation_steps = { 0, help = "The most batches in a validation; 0 for all" },
   train_subset = { "train/train", help = "The training shards are DIR/SUBSET-*" },
   val_subset = "validation/validation",
   initial_epoch = { 0, help = "Epochs that --weights has had already" },
   save_summary_steps = { 0, help = "Send every Nth step to TensorBoard; 0 for all" },
   evaluate = { help = "Score this checkpoint on the validation data, and train nothing" },
   dump = { help = "Write one batch's tensors whose names match this Lua pattern to dump.h5" },
}, {
   demo = {
      model = "ViT-mini",
      size = 28,
      batch = 128,
      grad_accum_steps = 1,
      epochs = 4,
      lr = 0.1,
      warmup_steps = 200,
      dropout = 0,
      no_augment = true,
   },
}):parse()

local design = MODELS[args.model:gsub("^ViT%-", "")]
   or error(("there is no model %s; see --help"):format(args.model))
local weights = args.weights or design.hub and not args.synthetic and "hf:" .. design.hub or "none"
assert(
   args.initial_epoch == 0 or given.weights and weights ~= "none",
   "--initial-epoch needs --weights"
)

local saved = (args.evaluate or weights:find "%.h5$") and dpt.load(args.evaluate or weights)
assert(args.evaluate or not (saved and given.dropout), "a saved model keeps its own --dropout")

-- The data. A model is scored by the numbers that it gave the classes, of which some may be absent.
local class_names = args.evaluate and saved.classes and saved.classes[1] and saved.classes
local has_subsets = args.data and (given.train_subset or given.val_subset)
local function shards(subset)
   return has_subsets and ("%s/%s-*"):format(args.data, subset) or nil
end
local train, valid = dpt.data.open(args, {
   data = shards(args.train_subset),
   val_data = not (args.val_data or args.val_split) and shards(args.val_subset) or nil,
   label_offset = args.label_offset or "imagenet", -- 1 for shards with ImageNet's keys
   class_names = args.class_names or class_names,
})

-- The model.
local model
if saved then
   model = saved
elseif weights ~= "none" then
   model = dpt.load(weights, {
      num_classes = #train.classes,
      size = args.size,
      dropout = args.dropout,
      cache = args.weights_path,
      quiet = args.quiet,
   })
   local patches = model[1].settings
   local fits = patches and patches.patch == design.patch and patches.width == design.width
   assert(fits or not given.model, ("%s is not a %s"):format(weights, args.model))
else
   model = dpt.models.vit {
      #train.classes,
      patch = design.patch,
      width = design.width,
      depth = design.depth,
      heads = design.heads,
      dropout = args.dropout,
   }
end
for _, block in ipairs(model) do
   block.recompute = args.recompute
end

local last = model.preprocessing and model.preprocessing[#model.preprocessing]
local normalize = last and last.type == "normalize" and last or T.normalize(127.5, 127.5)
local first = model.preprocessing and model.preprocessing[1]
local channels = first and first.type == "channels" and first or T.channels(3)
local plain = {
   channels,
   T.resize(args.size, { short_side = true, method = "antialias" }),
   T.center_crop(args.size),
   normalize,
}
local augmented = {
   channels,
   T.affine { rotation = 15, probability = 0.75 },
   T.random_resized_crop(
      args.size,
      { area = { 0.6, 1 }, aspect = { 0.75, 1.33 }, method = "bilinear" }
   ),
   T.flip(),
   T.brightness(32 / 255),
   T.saturation { 0.5, 1.5 },
   normalize,
}
local function first_batches(dataset, count)
   return count > 0 and dataset:subset(math.min(count * args.batch, #dataset)) or dataset
end

if args.evaluate then
   local data =
      first_batches(valid or train, args.validation_steps):map(model.preprocessing or plain)
   local results = dpt.evaluate(model, data, { args = args })
   if dpt.dist.rank() == 0 then
      print(
         ("%d samples  loss %.4f  accuracy %.4f"):format(
            results.count,
            results.loss,
            results.accuracy
         )
      )
   end
   return
elseif args.dump then
   local loader <close> = train:map(plain):loader { batch = args.batch, dtype = args.dtype }
   local x, y = loader:epoch(1)()
   local logits, tensors = model:eval():activations(x, args.dump)
   dpt.losses.cross_entropy(logits, y):backward()
   for _, array in ipairs(model:state()) do
      if array.name:find(args.dump) then
         tensors[array.name], tensors[array.name .. ".grad"] = array.tensor, array.tensor.grad
      end
   end
   assert(next(tensors), ("--dump %s matches no layer or array"):format(args.dump))
   tensors.images, tensors.labels = x, y
   return dpt.dist.rank() == 0 and dpt.io.save("dump.h5", tensors)
end

-- The rate. This warm-up counts batches, and an update takes the rate of its last one.
local function warmup_cosine(at)
   local done, warmup = at.step * args.grad_accum_steps - 1, args.warmup_steps
   if done < warmup then
      return args.lr * done / warmup
   end
   local progress = (done - warmup) / (at.total_steps * args.grad_accum_steps - warmup)
   return args.lr * (1 + math.cos(math.pi * progress)) / 2
end
local lr = ({
   WarmupCosine = warmup_cosine,
   linear = schedule.linear { args.lr, final = args.final_lr },
   exp = args.lr_sched == "exp" and schedule.exponential { args.lr, final = args.final_lr } or nil,
   steps = schedule.steps { args.lr, epochs = { 30, 60, 80, 110 } },
   constant = args.lr,
})[args.lr_sched]
local optimizers = {
   sgd = optim.SGD { lr = lr, momentum = 0.9, global_clipnorm = 1 },
   adam = optim.Adam { lr = lr, epsilon = 0.01 },
   rmsprop = optim.RMSprop { lr = lr, epsilon = 0.01, epsilon_outside_root = true },
}

dpt.fit {
   args = args,
   model = model,
   optimizer = optimizers[args.optimizer],
   train = train:map(args.no_augment and plain or augmented),
   valid = valid and first_batches(valid, args.validation_steps):map(plain),
   samples_per_epoch = args.steps_per_epoch > 0 and args.steps_per_epoch * args.batch or nil,
   track_steps = math.max(args.save_summary_steps, 1),
   callbacks = { dpt.callbacks.Timing() },
}
