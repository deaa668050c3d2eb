agent_url: http://127.0.0.1:3000/api/chat
agent_format: ai-sdk
agent_forward_headers: [Cookie]
grant_template: "{sub}:*"
allowed_origins: [http://127.0.0.1:3000]
