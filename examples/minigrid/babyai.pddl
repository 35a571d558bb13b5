; BabyAI's single rooms. An object is a kind of thing, such as red-key.
(define (domain babyai)
  (:requirements :negative-preconditions)
  (:predicates (seen ?kind) (facing ?kind) (holding ?kind) (hands-free) (next-to ?kind ?other))

  (:action look-for
    :parameters (?kind)
    :precondition (and (not (seen ?kind)) (not (holding ?kind)))
    :effect (seen ?kind))

  (:action face
    :parameters (?kind)
    :precondition (seen ?kind)
    :effect (facing ?kind))

  (:action take
    :parameters (?kind)
    :precondition (and (seen ?kind) (hands-free))
    :effect (and (holding ?kind) (not (hands-free))))

  (:action put-down
    :parameters (?kind)
    :precondition (holding ?kind)
    :effect (and (seen ?kind) (hands-free) (not (holding ?kind))))

  (:action put-next-to
    :parameters (?kind ?other)
    :precondition (and (holding ?kind) (seen ?other))
    :effect (and (next-to ?kind ?other) (hands-free) (not (holding ?kind)))))
