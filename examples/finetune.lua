-- Fine-tunes a pretrained ResNet on your own folder of photos, with a subfolder for each class.
--
--    ./dptlua examples/finetune.lua --data PHOTOS --val-split 0.2
--    ./dptlua predict runs/NAME/model.h5 new_photo.jpg
local dpt = require "dptlua"
local T = dpt.transforms

local args = dpt.cli("Fine-tune a pretrained network", {
   weights = { "hf:timm/resnet18.a1_in1k", help = "A file, a folder or hf:NAME" },
   head_only = { false, help = "Train only the new classifier; try --lr 0.02" },
   size = 224,
   batch = 32,
   epochs = 5,
   lr = 1e-3,
}, { demo = { size = 64, epochs = 1 } }):parse()

local train, valid = dpt.data.open(args)
local model = dpt.load(args.weights, { num_classes = #train.classes, size = args.size })
if args.head_only then
   model:freeze()
   model[#model]:unfreeze()
end

dpt.fit {
   args = args,
   model = model,
   train = train:map(model.preprocessing):map { T.affine { shift = 0.1, zoom = 0.15 }, T.flip() },
   valid = valid and valid:map(model.preprocessing),
   optimizer = dpt.optim.Adam { lr = dpt.schedule.cosine { args.lr, warmup_epochs = 0.3 } },
}
