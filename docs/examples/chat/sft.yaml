model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
inputs: [chats.jsonl]
output_dir: sft
max_length: 256
lora_r: 16
target_modules: [q_proj, v_proj, down_proj]
learning_rate: 2e-3
num_train_epochs: 1.5
