-- Every reply of an LLM teacher, valid or not. `cause` is empty for a valid one.
CREATE TABLE replies (
    id VARCHAR, key VARCHAR, attempt INTEGER, topic VARCHAR, stage VARCHAR, model VARCHAR,
    messages STRUCT(role VARCHAR, content VARCHAR)[], reply VARCHAR, reasoning VARCHAR, cause VARCHAR, error VARCHAR,
    prompt_tokens BIGINT, completion_tokens BIGINT, cost DOUBLE, "at" TIMESTAMP DEFAULT current_localtimestamp()
);
