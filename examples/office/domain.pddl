; Only `walk` takes steps. It names where it starts, so that each leg has its own learned cost.
; A deed is done on arrival, so its operator's effects already hold when its turn comes.
(define (domain office)
  (:requirements :typing :equality :universal-preconditions :disjunctive-preconditions)
  (:types place deed errand)
  (:predicates (at ?p - place) (done ?d - deed) (running ?e - errand)
               (offers ?p - place ?d - deed) (needs ?e - errand ?d ?first - deed))

  (:action walk
    :parameters (?from ?to - place)
    :precondition (and (at ?from) (not (= ?from ?to)))
    :effect (and (at ?to) (not (at ?from))))

  (:action do
    :parameters (?d - deed ?p - place ?e - errand)
    :precondition (and (at ?p) (offers ?p ?d) (running ?e)
                       (forall (?first - deed) (imply (needs ?e ?d ?first) (done ?first))))
    :effect (done ?d)))
