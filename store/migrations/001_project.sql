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
