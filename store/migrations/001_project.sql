-- Tables only grow. A new version of a record takes over the `live` mark from the old one.

CREATE TABLE tools (
    id VARCHAR, name VARCHAR, service VARCHAR, category VARCHAR, description VARCHAR,
    parameters STRUCT(name VARCHAR, description VARCHAR)[], "returns" VARCHAR,
    source VARCHAR, digest VARCHAR, live BOOLEAN DEFAULT true
);

CREATE TABLE instructions (
    id VARCHAR, instruction VARCHAR, gold VARCHAR[], split VARCHAR,
    plan STRUCT(substeps STRUCT(text VARCHAR, tool VARCHAR)[], draft VARCHAR, rewrite VARCHAR),
    unknown VARCHAR[], contested VARCHAR[], given_split VARCHAR,
    source VARCHAR, digest VARCHAR, live BOOLEAN DEFAULT true
);

CREATE TABLE imports ("at" TIMESTAMP DEFAULT current_localtimestamp(), report VARCHAR);

-- Derived, and made again by every import: instructions that repeat one of a later split,
-- and instructions or tools that repeat another.
CREATE TABLE "overlaps" (instruction_id VARCHAR, other_id VARCHAR, similarity DOUBLE);
CREATE TABLE repeated_instructions (id VARCHAR, other_id VARCHAR, similarity DOUBLE);
CREATE TABLE tool_twins (id VARCHAR, other_id VARCHAR, similarity DOUBLE);

CREATE TABLE recipes (recipe VARCHAR, settings VARCHAR, "at" TIMESTAMP DEFAULT current_localtimestamp());

CREATE TABLE assessments (
    instruction_id VARCHAR,
    pairs STRUCT(
        tool_id VARCHAR, shared_words VARCHAR[], paraphrase BOOLEAN, judge VARCHAR, answer VARCHAR,
        clause VARCHAR, own_clause BOOLEAN, score DOUBLE, doubt VARCHAR, rival VARCHAR,
        undocumented BOOLEAN, explanation VARCHAR
    )[],
    unserved STRUCT(clause VARCHAR, tool_id VARCHAR, score DOUBLE)[],
    recipe VARCHAR, live BOOLEAN DEFAULT true
);

CREATE TABLE verdicts (
    instruction_id VARCHAR, tool_id VARCHAR, kept BOOLEAN, stage VARCHAR, reason VARCHAR,
    shared_words VARCHAR[], paraphrase BOOLEAN, judge VARCHAR, answer VARCHAR,
    clause VARCHAR, own_clause BOOLEAN, score DOUBLE, doubt VARCHAR, rival VARCHAR,
    undocumented BOOLEAN, explanation VARCHAR,
    recipe VARCHAR, live BOOLEAN DEFAULT true
);

CREATE TABLE trajectories (
    instruction_id VARCHAR, status VARCHAR, problem VARCHAR, teacher VARCHAR, gold VARCHAR[],
    substeps STRUCT(
        text VARCHAR, tool VARCHAR, author VARCHAR, dropped BOOLEAN, candidates VARCHAR[], scores DOUBLE[],
        reasoning VARCHAR, reasoning_author VARCHAR
    )[],
    draft VARCHAR, draft_author VARCHAR, rewrite VARCHAR, rewrite_author VARCHAR, rewrite_outdated BOOLEAN,
    reward DOUBLE,
    leaks STRUCT(
        field VARCHAR, "index" INTEGER, kind VARCHAR, start INTEGER, "end" INTEGER, quote VARCHAR,
        tool_id VARCHAR, origin VARCHAR, status VARCHAR
    )[],
    calls VARCHAR[], decided BIGINT,
    recipe VARCHAR, live BOOLEAN DEFAULT true
);

CREATE TABLE decisions (
    seq BIGINT, key VARCHAR, annotator VARCHAR, instruction_id VARCHAR, kind VARCHAR, value VARCHAR,
    queue VARCHAR, tool_id VARCHAR, field VARCHAR, start INTEGER, "end" INTEGER, basis VARCHAR,
    "at" TIMESTAMP DEFAULT current_localtimestamp()
);

-- Every reply of an LLM teacher, valid or not. `cause` is empty for a valid one.
CREATE TABLE replies (
    id VARCHAR, key VARCHAR, attempt INTEGER, topic VARCHAR, stage VARCHAR, model VARCHAR,
    messages STRUCT(role VARCHAR, content VARCHAR)[], reply VARCHAR, reasoning VARCHAR, cause VARCHAR, error VARCHAR,
    prompt_tokens BIGINT, completion_tokens BIGINT, cost DOUBLE, "at" TIMESTAMP DEFAULT current_localtimestamp()
);

-- Sign-in links. Only a hash of each secret is kept.
CREATE TABLE links (name VARCHAR, secret_hash VARCHAR, owner BOOLEAN, live BOOLEAN DEFAULT true);

-- Items that an annotator has been dealt and has yet to finish. A claim lapses by itself.
CREATE TABLE claims (annotator VARCHAR, queue VARCHAR, instruction_id VARCHAR, place INTEGER, until DOUBLE);

-- The share of each queue that two annotators see. The last row stands.
CREATE TABLE overlap_shares (seq INTEGER, share DOUBLE);
