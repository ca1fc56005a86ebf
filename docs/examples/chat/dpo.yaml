model_name_or_path: sft
task: dpo
inputs: [pairs.jsonl]
output_dir: dpo
max_length: 256
beta: 0.1
learning_rate: 1e-4
